#pragma once

#include <string>
#include <string_view>

#include "inspect/cpython/objects.h"

// How Python's repr writes strings, bytes and integers.
namespace pyext::cpython {

std::string str_literal(std::u32string_view text);
std::string bytes_literal(std::string_view bytes);
// Correct in its first `length` characters, and longer than that if the whole is. An integer that
// would take too long to convert is described by its size. Throws ReadError.
std::string integer_literal(const Python& python, Object integer, size_t length);

// The characters of the str for which read_str() gives `text`.
std::u32string code_points_of(std::string_view text);

}  // namespace pyext::cpython
