#pragma once

#include "inspect/values/stop.h"

namespace pyext::torch::distributed {

// For a rank that has left its job, or whose interpreter is shutting down. Python's list of groups
// is gone then, but gloo's backends can still exist, and the Flight Recorder always does. They show
// whether the rank has only given up on another one.
//
// Sets the state of `role`, whose groups have no members, and the rank if a backend knows it.
// Throws ReadError.
void read_former_groups(Stop& stop, const ProcessStacks& stacks, JobRole& role);

}  // namespace pyext::torch::distributed
