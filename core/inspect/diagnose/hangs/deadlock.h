#pragma once

#include <vector>

#include "inspect/values/stop.h"

namespace pyext::diagnose {

// Sets each thread's `wait`, and adds a finding for each deadlock within the process: a cycle, an
// owner that is gone, or no thread that can run. A wait that only looks dangerous adds to `notes`.
void add_deadlocks(Stop& stop, ProcessStacks& stacks, std::vector<std::string>& notes);

}  // namespace pyext::diagnose
