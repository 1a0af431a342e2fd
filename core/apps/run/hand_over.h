#pragma once

#include <vector>

#include "apps/setup/debuggers.h"
#include "platform/linux/crash.h"

namespace pyext::run {

// Waits up to a few seconds until these threads have stopped or exited.
void wait_until_stopped(int pid, const std::vector<int>& tids);

// Becomes a debugger on a process that SIGSTOP has stopped at its fault. So it is the job's
// ancestor, which Yama lets attach.
[[noreturn]] void become_debugger(DebuggerKind kind, int pid, const Crash& crash, Address pc);

}  // namespace pyext::run
