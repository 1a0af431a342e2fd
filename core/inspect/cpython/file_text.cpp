#include "inspect/cpython/library_values.h"
#include "inspect/cpython/objects.h"
#include "support/text.h"

namespace pyext::cpython {
namespace {

// The start of a FileIO, which no header has.
struct RawFileBody {
  static constexpr uint32_t kCreated = 1;
  static constexpr uint32_t kReadable = 2;
  static constexpr uint32_t kWritable = 4;
  static constexpr uint32_t kAppending = 8;

  int32_t descriptor;
  uint32_t flags;
};

// That of a TextIOWrapper.
struct TextFileBody {
  int32_t is_ready;
  int32_t is_detached;
  int64_t chunk_size;
  Object buffer;
};

// Two bits for `seekable` come before these. 3.15 has put one for "w" before `closefd`.
bool closes_descriptor(const Python& python, RawFileBody file) {
  return (file.flags & (python.layout.minor >= 15 ? 0x80 : 0x40)) != 0;
}
bool was_truncated(const Python& python, RawFileBody file) {
  return python.layout.minor >= 15 && (file.flags & 0x40) != 0;
}

std::string raw_mode(const Python& python, RawFileBody file) {
  const bool reads = (file.flags & RawFileBody::kReadable) != 0;
  if (file.flags & RawFileBody::kCreated) return reads ? "xb+" : "xb";
  if (file.flags & RawFileBody::kAppending) return reads ? "ab+" : "ab";
  if (!reads) return "wb";
  if (!(file.flags & RawFileBody::kWritable)) return "rb";
  return was_truncated(python, file) ? "wb+" : "rb+";
}

bool is_buffered_file(const Type& type) {
  return type.derives_from("_io.BufferedReader") || type.derives_from("_io.BufferedWriter") ||
         type.derives_from("_io.BufferedRandom");
}

// " name='data.txt'". A wrapper has the name of what it wraps. Only code could give the value of a
// property, as that of a socket's file, so that is "?".
std::string name_field(Types& types, Object file, const InnerText& inner) {
  constexpr int kMostWrappers = 8;
  for (int i = 0; file && i < kMostWrappers; ++i) {
    const Type& type = types.of(file);
    const Object of_class = types.class_attribute(type.address, "name");
    const bool wraps = type.derives_from("_io.TextIOWrapper") || is_buffered_file(type);
    if (wraps && (!of_class || types.of(of_class).name == "getset_descriptor")) {
      file = is_buffered_file(type) ? types.own_attribute(file, "raw")
                                    : read_body<TextFileBody>(types.python(), file).buffer;
      continue;
    }
    if (const Object own = types.own_attribute(file, "name")) return " name=" + inner(own);
    if (!of_class) break;
    const bool is_text = types.of(of_class).derives_from("str");
    return " name=" + (is_text ? inner(of_class) : "?");
  }
  return "";
}

std::string raw_fields(Types& types, Object object, const InnerText& inner) {
  const Python& python = types.python();
  const auto file = read_body<RawFileBody>(python, object);
  if (file.descriptor < 0) return " [closed]";
  const std::string name = name_field(types, object, inner);
  return fmt::format("{} mode='{}' closefd={}",
                     name.empty() ? fmt::format(" fd={}", file.descriptor) : name,
                     raw_mode(python, file), closes_descriptor(python, file) ? "True" : "False");
}

std::string text_fields(Types& types, Object file, const InnerText& inner) {
  std::string text = name_field(types, file, inner);
  for (const std::string_view name : {"mode", "encoding"}) {
    if (const Object value = types.own_attribute(file, name))
      text += fmt::format(" {}={}", name, inner(value));
  }
  return text;
}

}  // namespace

std::optional<std::string> file_text(Types& types, Object object, const InnerText& inner) {
  const Type& type = types.of(object);
  if (is_buffered_file(type))
    return fmt::format("<{}{}>", printable(type.name), name_field(types, object, inner));
  const bool is_raw = type.derives_from("_io.FileIO");
  if (!is_raw && !type.derives_from("_io.TextIOWrapper")) return std::nullopt;
  const std::string_view base = is_raw ? "_io.FileIO" : "_io.TextIOWrapper";
  return fmt::format("<{}{}>", types.python().layout.minor >= 13 ? printable(type.name) : base,
                     is_raw ? raw_fields(types, object, inner) : text_fields(types, object, inner));
}

}  // namespace pyext::cpython
