#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/cpython/python.h"

// Readers of single objects. Each checks the object's type, and throws ReadError if it is wrong or
// the object is damaged.
namespace pyext::cpython {

// From 3.14 a frame's references have tags in their low bits.
inline Object untagged(Address reference) {
  return Object(Address(reference.value() & ~uint64_t{3}));
}

// Stands for the name of a type in a core, if the library that defines it is missing.
inline constexpr std::string_view kTypeWithoutName = "(type from a missing file)";

Object type_of(const Python& python, Object object);
// The type's tp_name, such as "function" or "collections.OrderedDict".
std::string name_of_type(const Python& python, Object type);
// The same for the type of an object.
std::string type_name_of(const Python& python, Object object);
// `flag` is one of layout.type_flag.
bool has_type_flag(const Python& python, Object object, uint64_t flag);

// As UTF-8, cut after `limit` characters. Escaped bytes, as in a file name, become bytes again.
std::string read_str(const Python& python, Object str, size_t limit = 4096);
std::u32string read_code_points(const Python& python, Object str, size_t limit);
bool str_equals(const Python& python, Object object, std::string_view text);

std::string read_bytes(const Python& python, Object bytes, size_t limit);

struct Integer {
  bool negative = false;
  uint64_t digit_count = 0;
  std::vector<uint32_t> digits;  // lowest first; the highest of them, if fewer were asked for
};
Integer read_integer(const Python& python, Object integer, size_t limit);
// Nothing if it is negative or needs more than 64 bits.
std::optional<uint64_t> read_unsigned(const Python& python, Object integer);

// Of a tuple or a list.
size_t sequence_size(const Python& python, Object sequence);
std::vector<Object> sequence_items(const Python& python, Object sequence, size_t limit,
                                   size_t first = 0);

// What follows the header of an object of an extension type.
template <class T>
T read_body(const Python& python, Object object) {
  return python.memory.read<T>(object + python.layout.object.header_size);
}

}  // namespace pyext::cpython
