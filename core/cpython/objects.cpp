#include "cpython/objects.h"

#include <algorithm>

#include "base/text.h"

namespace pyext::cpython {
namespace {

void require_type(const Python& python, Object object, uint64_t flag, std::string_view name) {
  if (!has_type_flag(python, object, flag)) throw ReadError(object, fmt::format("not a {}", name));
}

size_t bounded_size(Object object, int64_t size, size_t limit) {
  if (size < 0) throw ReadError(object, "a negative size");
  return std::min(static_cast<size_t>(size), limit);
}

template <class Unit>
std::string decode(Memory& memory, Address data, size_t length) {
  std::string text;
  text.reserve(length);
  for (const char32_t code : memory.read_array<Unit>(data, length)) {
    if (code >= 0xdc80 && code <= 0xdcff) {
      text += static_cast<char>(code - 0xdc00);
    } else {
      append_utf8(text, code <= 0x10ffff ? code : 0xfffd);
    }
  }
  return text;
}

}  // namespace

Object type_of(const Python& python, Object object) {
  return python.read(object, python.layout.object.type);
}

std::string type_name_of(const Python& python, Object object) {
  return python.memory.read_string(python.read(type_of(python, object), python.layout.type.name),
                                   256);
}

bool has_type_flag(const Python& python, Object object, uint64_t flag) {
  return (python.read(type_of(python, object), python.layout.type.flags) & flag) != 0;
}

std::string read_str(const Python& python, Object str, size_t limit) {
  const auto& layout = python.layout.str;
  require_type(python, str, python.layout.type_flag.is_str, "str");
  const size_t length = bounded_size(str, python.read(str, layout.length), limit);
  const Address data =
      python.read(str, layout.compact)
          ? str + (python.read(str, layout.ascii) ? layout.ascii_size : layout.compact_size)
          : python.read(str, layout.data);
  switch (python.read(str, layout.kind)) {
    case 1:
      return decode<uint8_t>(python.memory, data, length);
    case 2:
      return decode<uint16_t>(python.memory, data, length);
    case 4:
      return decode<uint32_t>(python.memory, data, length);
    default:
      throw ReadError(str, "a str of no known width");
  }
}

bool str_equals(const Python& python, Object object, std::string_view ascii) {
  const auto length = python.memory.try_read<uint64_t>(python.layout.str.length.in(object));
  return length == ascii.size() && has_type_flag(python, object, python.layout.type_flag.is_str) &&
         read_str(python, object) == ascii;
}

std::string read_bytes(const Python& python, Object bytes, size_t limit) {
  require_type(python, bytes, python.layout.type_flag.is_bytes, "bytes");
  std::string data(bounded_size(bytes, python.read(bytes, python.layout.object.size), limit), '\0');
  python.memory.read(python.layout.bytes.data.in(bytes), std::as_writable_bytes(std::span(data)));
  return data;
}

std::optional<uint64_t> read_unsigned(const Python& python, Object integer) {
  const auto& layout = python.layout.integer;
  require_type(python, integer, python.layout.type_flag.is_int, "int");
  int64_t count = 0;
  if (layout.tag) {
    // Three bits of sign and flags come below the number of digits; 2 means negative.
    const uint64_t tag = python.read(integer, layout.tag);
    count = (tag & 3) == 2 ? -1 : static_cast<int64_t>(tag >> 3);
  } else {
    count = python.read(integer, python.layout.object.size);
  }
  if (count < 0 || count > 3) return std::nullopt;
  const auto digits =
      python.memory.read_array<uint32_t>(layout.digits.in(integer), static_cast<size_t>(count));
  uint64_t value = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    if (value >> (64 - layout.digit_bits)) return std::nullopt;
    value = (value << layout.digit_bits) | *digit;
  }
  return value;
}

std::vector<Object> tuple_items(const Python& python, Object tuple, size_t limit) {
  require_type(python, tuple, python.layout.type_flag.is_tuple, "tuple");
  return python.memory.read_array<Object>(
      python.layout.tuple.items.in(tuple),
      bounded_size(tuple, python.read(tuple, python.layout.object.size), limit));
}

}  // namespace pyext::cpython
