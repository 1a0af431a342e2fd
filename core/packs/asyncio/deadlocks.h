#pragma once

#include <vector>

#include "inspect/stack/finding.h"
#include "packs/asyncio/task.h"

namespace pyext::asyncio {

// A finding for each set of tasks that wait only for each other, and that no time limit will
// cancel. It reads the target, which must still stand as it did when the tasks were read.
std::vector<Finding> find_deadlocks(cpython::Types& types, Futures& futures,
                                    const std::vector<Task>& tasks);

}  // namespace pyext::asyncio
