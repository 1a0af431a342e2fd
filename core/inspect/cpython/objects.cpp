#include "inspect/cpython/objects.h"

#include <algorithm>

#include "support/text.h"
#include "support/utf8.h"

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
std::u32string widen(Memory& memory, Address data, size_t length) {
  const std::vector<Unit> units = memory.read_array<Unit>(data, length);
  return {units.begin(), units.end()};
}

}  // namespace

Object type_of(const Python& python, Object object) {
  return python.read(object, python.layout.object.type);
}

std::string name_of_type(const Python& python, Object type) {
  const Address name = python.read(type, python.layout.type.name);
  if (!python.memory.is_omitted(name)) return python.memory.read_string(name, 256);
  const auto known = python.static_type_names.find(type);
  return known == python.static_type_names.end() ? std::string(kTypeWithoutName) : known->second;
}

std::string type_name_of(const Python& python, Object object) {
  return name_of_type(python, type_of(python, object));
}

bool has_type_flag(const Python& python, Object object, uint64_t flag) {
  return (python.read(type_of(python, object), python.layout.type.flags) & flag) != 0;
}

std::u32string read_code_points(const Python& python, Object str, size_t limit) {
  const auto& layout = python.layout.str;
  require_type(python, str, python.layout.type_flag.is_str, "str");
  const size_t length = bounded_size(str, python.read(str, layout.length), limit);
  const Address data =
      python.read(str, layout.compact)
          ? str + (python.read(str, layout.ascii) ? layout.ascii_size : layout.compact_size)
          : python.read(str, layout.data);
  switch (python.read(str, layout.kind)) {
    case 1:
      return widen<uint8_t>(python.memory, data, length);
    case 2:
      return widen<uint16_t>(python.memory, data, length);
    case 4:
      return widen<uint32_t>(python.memory, data, length);
    default:
      throw ReadError(str, "a str of no known width");
  }
}

std::string read_str(const Python& python, Object str, size_t limit) {
  std::string text;
  for (const char32_t code : read_code_points(python, str, limit)) {
    if (code >= 0xdc80 && code <= 0xdcff) {
      text += static_cast<char>(code - 0xdc00);
    } else {
      append_utf8(text, code <= 0x10ffff ? code : 0xfffd);
    }
  }
  return text;
}

bool str_equals(const Python& python, Object object, std::string_view text) {
  const auto characters = std::ranges::count_if(
      text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; });
  return python.memory.probe<int64_t>(python.layout.str.length.in(object)) == characters &&
         has_type_flag(python, object, python.layout.type_flag.is_str) &&
         read_str(python, object, text.size()) == text;
}

std::string read_bytes(const Python& python, Object bytes, size_t limit) {
  require_type(python, bytes, python.layout.type_flag.is_bytes, "bytes");
  std::string data(bounded_size(bytes, python.read(bytes, python.layout.object.size), limit), '\0');
  python.memory.read(python.layout.bytes.data.in(bytes), std::as_writable_bytes(std::span(data)));
  return data;
}

Integer read_integer(const Python& python, Object integer, size_t limit) {
  const auto& layout = python.layout.integer;
  require_type(python, integer, python.layout.type_flag.is_int, "int");
  Integer result;
  if (layout.tag) {
    // Three bits of sign and flags come below the number of digits; 2 means negative.
    const uint64_t tag = python.read(integer, layout.tag);
    result = {(tag & 3) == 2, tag >> 3, {}};
  } else {
    const auto size = static_cast<uint64_t>(python.read(integer, python.layout.object.size));
    result.negative = (size >> 63) != 0;
    result.digit_count = result.negative ? -size : size;
  }
  const uint64_t count = std::min(result.digit_count, limit);
  result.digits = python.memory.read_array<uint32_t>(
      layout.digits.in(integer) + ((result.digit_count - count) * sizeof(uint32_t)), count);
  return result;
}

std::optional<uint64_t> read_unsigned(const Python& python, Object integer) {
  constexpr size_t kMostDigits = 3;
  const Integer read = read_integer(python, integer, kMostDigits);
  if (read.negative || read.digit_count > kMostDigits) return std::nullopt;
  const uint64_t bits = python.layout.integer.digit_bits;
  uint64_t value = 0;
  for (auto digit = read.digits.rbegin(); digit != read.digits.rend(); ++digit) {
    if (value >> (64 - bits)) return std::nullopt;
    value = (value << bits) | *digit;
  }
  return value;
}

size_t sequence_size(const Python& python, Object sequence) {
  const auto& flag = python.layout.type_flag;
  require_type(python, sequence, flag.is_tuple | flag.is_list, "tuple or list");
  return bounded_size(sequence, python.read(sequence, python.layout.object.size), SIZE_MAX);
}

std::vector<Object> sequence_items(const Python& python, Object sequence, size_t limit,
                                   size_t first) {
  const Layout& layout = python.layout;
  const size_t size = sequence_size(python, sequence);
  const Address items = has_type_flag(python, sequence, layout.type_flag.is_list)
                            ? python.read(sequence, layout.list.items)
                            : layout.tuple.items.in(sequence);
  return python.memory.read_array<Object>(items + (first * sizeof(Object)),
                                          std::min(size - std::min(first, size), limit));
}

}  // namespace pyext::cpython
