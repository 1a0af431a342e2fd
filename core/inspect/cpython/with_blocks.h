#pragma once

#include <string_view>
#include <vector>

#include "inspect/cpython/frames.h"
#include "inspect/cpython/types.h"

// All of these throw ReadError.
namespace pyext::cpython {

// The context managers of the `with` blocks that a frame is in. One whose __enter__ has not
// returned is not among them. For a manager that contextlib made of a generator, the result has
// that generator's own managers too. For `async with` blocks, `exit` is "__aexit__".
std::vector<Object> entered_managers(Types& types, const Frame& frame,
                                     std::string_view exit = "__exit__");

// Whether the frame's code uses a global or an attribute of this name.
bool uses_name(const Python& python, const Frame& frame, std::string_view name);

}  // namespace pyext::cpython
