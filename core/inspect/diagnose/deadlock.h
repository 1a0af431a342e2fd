#pragma once

#include <vector>

#include "inspect/values/stop.h"

namespace pyext::diagnose {

// Each cycle of threads that wait for each other with no time limit. It is certain only if the
// target has not run since `stacks` were read. A thread whose wait cannot be read adds to `notes`.
std::vector<Finding> find_deadlocks(Stop& stop, const ProcessStacks& stacks,
                                    std::vector<std::string>& notes);

}  // namespace pyext::diagnose
