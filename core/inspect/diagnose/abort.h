#pragma once

#include <optional>

#include "inspect/values/stop.h"

namespace pyext::diagnose {

// Why this thread aborted. Nothing if it did not, as when the signal was sent from outside, or if
// it gave no reason. Throws ReadError if the reason cannot be read.
std::optional<Finding> explain_abort(Process& process, const ThreadStack& thread);

}  // namespace pyext::diagnose
