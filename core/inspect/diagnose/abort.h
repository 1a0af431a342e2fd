#pragma once

#include <optional>
#include <span>

#include "inspect/values/stop.h"

namespace pyext::diagnose {

// The callers of abort() or raise(), up to the signal that they were handling, if any. Empty if the
// thread is in neither.
std::span<const Frame> callers_of_abort(std::span<const Frame> frames);

// Why this thread aborted. Nothing if it did not, as when the signal was sent from outside, or if
// it gave no reason. Throws ReadError if the reason cannot be read.
std::optional<Finding> explain_abort(Process& process, const ThreadStack& thread);

}  // namespace pyext::diagnose
