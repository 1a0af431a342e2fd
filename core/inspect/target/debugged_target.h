#pragma once

#include <memory>

#include "inspect/target/debugger.h"

namespace pyext {

// The Target behind a debugger, valid until the process next runs. A core file and the memory of
// a local process are read directly: that is faster, and gives what the pyext program gives.
// Throws an Error if the debugger has no process.
std::unique_ptr<Target> target_of(Debugger& debugger);

}  // namespace pyext
