#pragma once

#include <string>
#include <string_view>

#include "cpython/objects.h"

// How Python's repr writes strings, bytes and integers.
namespace pyext::cpython {

std::string str_literal(std::u32string_view text);
std::string bytes_literal(std::string_view bytes);
// `integer` must have all its digits.
std::string integer_literal(Integer integer, uint64_t digit_bits);

}  // namespace pyext::cpython
