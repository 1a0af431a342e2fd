#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cpython/python.h"

// Readers of single objects. Each checks the object's type, and throws ReadError if it is wrong or
// the object is damaged.
namespace pyext::cpython {

Object type_of(const Python& python, Object object);
// The type's tp_name, such as "function" or "collections.OrderedDict".
std::string type_name_of(const Python& python, Object object);
// `flag` is one of layout.type_flag.
bool has_type_flag(const Python& python, Object object, uint64_t flag);

// As UTF-8, cut after `limit` characters. Escaped bytes, as in a file name, become bytes again.
std::string read_str(const Python& python, Object str, size_t limit = 4096);
bool str_equals(const Python& python, Object object, std::string_view ascii);

std::string read_bytes(const Python& python, Object bytes, size_t limit);

// Nothing if it is negative or needs more than 64 bits.
std::optional<uint64_t> read_unsigned(const Python& python, Object integer);

std::vector<Object> tuple_items(const Python& python, Object tuple, size_t limit);

}  // namespace pyext::cpython
