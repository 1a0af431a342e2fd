#pragma once

#include <string>
#include <vector>

#include "inspect/diagnose/hangs/kernel_waits.h"
#include "inspect/stack/stack.h"

// The words for waits between processes.
namespace pyext::diagnose {

// One thread that waits. A process that was not dumped has no stacks.
struct Waiter {
  int pid = 0;
  const KernelWait* kernel = nullptr;  // null if it needs the GIL
  const ProcessStacks* process = nullptr;
  const ThreadStack* stack = nullptr;
  bool is_only_thread = false;

  bool is(KernelWait::Kind kind) const { return kernel && kernel->kind == kind; }
  bool is_within_process() const { return !kernel || kernel->releasers.empty(); }
  bool waits_for_shared_lock() const {
    return is(KernelWait::Kind::kFutex) && !is_within_process();
  }
};

// Whether it is a worker or a thread of multiprocessing that has nothing to do.
bool is_idle_helper(const Waiter& waiter);

// "process 7 (sort) and its own process", where `own` is the latter.
std::string processes_text(const std::vector<int>& pids, int own);
// What follows "waits for".
std::string awaited_in_job(const Waiter& waiter);

// Gives a finding that has its `pids` the cause, the evidence and the remedy. The first waiter is
// the one that says most.
void describe_job_knot(const std::vector<Waiter>& knot, Finding& finding);

}  // namespace pyext::diagnose
