#pragma once

#include <vector>

#include "inspect/stack/stack.h"

namespace pyext::diagnose {

// Threads of one process that wait only for each other, by rising id. Each has a wait.
using Knot = std::vector<const ThreadStack*>;

// Whether some wait has no known owner, so that the knot is the whole process and not a cycle.
bool waits_for_any_thread(const Knot& knot);

// The cause, each wait and the remedy.
Finding describe_knot(const ProcessStacks& stacks, const Knot& knot, bool is_forked);

}  // namespace pyext::diagnose
