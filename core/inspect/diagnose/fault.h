#pragma once

#include <optional>
#include <span>

#include "inspect/values/stop.h"

namespace pyext::diagnose {

// The frames of the thread that crashed, without those of a handler that raised the signal again.
std::span<const Frame> frames_from_fault(const Crash& crash, const ThreadStack& thread);

// Why the processor raised the signal. Nothing if it did not, or if the evidence shows no cause.
std::optional<Finding> explain_fault(Process& process, const Crash& crash,
                                     const ThreadStack& thread);

}  // namespace pyext::diagnose
