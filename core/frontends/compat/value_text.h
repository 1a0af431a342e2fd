#pragma once

#include <string>

#include "inspect/cpython/python.h"

namespace pyext::compat {

// An object in py-spy's notation, which is not Python's: "text", (1), 1 for 1.0, <set at 0x7f00>.
// It has about `length` bytes at most. "?" if the object cannot be read.
std::string value_text(const cpython::Python& python, cpython::Object object, int length);

}  // namespace pyext::compat
