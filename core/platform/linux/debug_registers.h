#pragma once

#include <chrono>

namespace pyext {

// Takes the hardware watchpoints out of every thread of a process. The kernel keeps them when a
// tracer goes, and the next hit then ends the process with SIGTRAP.
//
// It waits for `tracer` to let go, for at most `patience`, and swallows a hit that it is in time
// for. It does nothing if the process has another tracer, or may not be traced.
void clear_watchpoints(int pid, int tracer, std::chrono::seconds patience);

}  // namespace pyext
