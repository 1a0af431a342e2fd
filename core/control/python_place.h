#pragma once

#include "control/host.h"

namespace pyext::control {

// The selected thread's innermost Python line outside importlib, and the user's own if that is
// further out.
StopPlace python_place(Host& host);
// The positions of those frames.
std::vector<size_t> python_positions(const ThreadStack& thread);

}  // namespace pyext::control
