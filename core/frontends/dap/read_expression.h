#pragma once

#include "frontends/dap/variable_node.h"
#include "inspect/values/path.h"

namespace pyext::dap {

// The value of an expression in the frame's language. No code runs, and nothing is written. Throws
// an Error, which in a Python frame is a NeedsCode if running Python is the way to the value.
NodePtr read_expression(const Reading& reading, const std::string& expression,
                        Overrides overrides = Overrides::kBypass);

// In a Python frame: what to write before the = of an assignment to the expression.
std::string assignable(const Reading& reading, const std::string& expression);

// In a native frame. It may call functions and assign, so the Reading is out of date afterwards.
NodePtr run_native_expression(const Reading& reading, const std::string& expression);

}  // namespace pyext::dap
