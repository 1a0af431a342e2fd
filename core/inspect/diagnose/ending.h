#pragma once

#include <span>

#include "inspect/values/stop.h"

// The code that ended a process, by a crash or by a call of exit().
namespace pyext::diagnose {

// Null if the process runs on, or was killed from outside.
const ThreadStack* ending_thread(const ProcessStacks& stacks);

// The native frames of that thread inside its innermost Python frame, innermost first. They start
// after a crash's signal handlers and after the C library's own frames, so the first one has
// faulted, or has called abort() or exit().
std::span<const Frame> ending_frames(const ProcessStacks& stacks);

// Whether the findings so far name a cause, and do not only describe a fault.
bool has_cause(std::span<const Finding> findings);

}  // namespace pyext::diagnose
