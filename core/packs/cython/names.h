#pragma once

#include "inspect/stack/stack.h"
#include "inspect/symbols/libraries.h"

namespace pyext::cython {

// What stands for the name of a generator or coroutine, whose symbol has only a number.
inline constexpr std::string_view kUnnamedGenerator = "<generator>";

// "__pyx_pw_3pkg_4loop_4Loop_25run" becomes "Loop.run", as Python would call it.
void rename_function(Site& site, Library& library);

}  // namespace pyext::cython
