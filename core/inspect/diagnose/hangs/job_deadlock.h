#pragma once

#include <span>

#include "inspect/diagnose/hangs/kernel_waits.h"
#include "inspect/stack/stack.h"

namespace pyext::diagnose {

// Adds a finding for each set of processes that wait only for each other: through children, pipes,
// file locks and shared semaphores. `kernel` was read before their stacks, which are completed.
void add_job_deadlocks(std::span<ProcessStacks> processes, const KernelWaits& kernel);

}  // namespace pyext::diagnose
