#pragma once

#include "inspect/stack/stack.h"

namespace pyext::snapshot {

// A report for sharing. It keeps the names of code, threads and tasks, and the source line of each
// frame. It loses the variables, the command line, and all sentences that can quote a value.
ProcessStacks without_values(ProcessStacks stacks);

}  // namespace pyext::snapshot
