#pragma once

#include <memory>

#include "inspect/target/debugger.h"

namespace pyext {

// The Target behind a debugger, valid until the process next runs. A core file and the memory of
// a local process are read directly: that is faster, and gives what the pyext program gives.
// Throws an Error if the debugger has no process.
// `before` is that of an earlier stop, if any.
std::unique_ptr<Target> target_of(Debugger& debugger, Target* before = nullptr);

// How many reads of a GPU's memory have succeeded so far, through any debugger.
uint64_t device_read_count();

// For writable data that the debugger never reads, in the process of this thread. Returns false if
// the debugger must do it, or is itself the tracer and so does it as fast. Use it only through a
// control::Transaction.
bool write_directly(Target& target, int tid, Address address, std::string bytes);

}  // namespace pyext
