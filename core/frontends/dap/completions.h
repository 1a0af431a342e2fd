#pragma once

#include "frontends/dap/protocol.h"
#include "frontends/dap/variable_node.h"

namespace pyext::dap {

// The "targets" of a completions request: the variables, attributes or members whose names go on
// from the text before the cursor. No code runs.
Json complete_names(const Reading& reading, const Json& arguments);

}  // namespace pyext::dap
