#pragma once

// The rows for the debugger's values. One that holds a Python object or an array has the children
// of that.

#include "frontends/dap/variable_node.h"

namespace pyext::dap {

NodePtr native_node(NativeVariable variable, const Reading& reading);

// The scope of a native or device frame.
NodePtr native_locals_node();

// With the names that the debugger knows. They differ from the user's in a function that a compiler
// has translated into C.
std::string with_debuggers_names(const Reading& reading, const std::string& expression);

}  // namespace pyext::dap
