#pragma once

#include "inspect/stack/stack.h"

namespace pyext::diagnose {

// For a forked `child` that waits in a library whose own threads only its `parent` has. That is
// added to the child's deadlock if it has one. Otherwise it is a guess.
void explain_lost_threads(const ProcessStacks& parent, ProcessStacks& child);

}  // namespace pyext::diagnose
