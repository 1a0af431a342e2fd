#pragma once

#include <optional>
#include <vector>

#include "inspect/cpython/types.h"
#include "inspect/symbols/libraries.h"

namespace pyext::cpython {

// The signals for which the program has set a Python function with signal.signal(). The handler
// that raises KeyboardInterrupt does not count. Nothing if the interpreter's table is not found.
std::optional<std::vector<int>> handled_signals(Types& types, Library& interpreter);

}  // namespace pyext::cpython
