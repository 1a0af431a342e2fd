#pragma once

#include <map>
#include <optional>

#include "platform/linux/crash.h"

namespace pyext::run {

// gVisor does not show the signals for which a process has a handler, so a fault may be one that
// the process handles, as a JVM's are. It is only noted, and counts as a crash if a thread then
// exits by that signal.
class Suspects {
 public:
  // Both are for a thread that has stopped for its tracer: at a signal, and at PTRACE_EVENT_EXIT.
  void on_signal(Crash crash);
  std::optional<Crash> on_exit(int pid, int status);

  void forget(int pid) { latest_.erase(pid); }

 private:
  std::map<int, Crash> latest_;  // of each process
};

}  // namespace pyext::run
