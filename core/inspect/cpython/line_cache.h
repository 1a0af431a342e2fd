#pragma once

#include <string>
#include <vector>

#include "inspect/cpython/frames.h"

// All of these throw ReadError.
namespace pyext::cpython {

// A global of a module that the main interpreter has imported; null if there is none.
Object module_variable(const Python& python, std::string_view module, std::string_view name);

// Lines that the module linecache keeps for this code, as for a notebook's cell or the interactive
// prompt: at most `count`, from the one at position `first`. Empty if it has none.
std::vector<std::string> cached_lines(const Python& python, const Code& code, size_t first,
                                      size_t count);

}  // namespace pyext::cpython
