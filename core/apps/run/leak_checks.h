#pragma once

#include <set>

namespace pyext::run {

// Lets go of a process just before LeakSanitizer looks for leaks in it.
//
// That check stops the threads with ptrace, and fails the process if they have a tracer already.
// Its only sign is a clone() with CLONE_UNTRACED, which raises no event. So the main thread of a
// process that will make the check, and of no other, stops at each system call.
class LeakChecks {
 public:
  // The process runs a new program, or is traced from now on. Returns whether it is watched.
  bool on_program(int pid);
  void on_fork(int parent, int child);
  void forget(int pid) { watched_.erase(pid); }

  // Resumes a thread from any stop, with this signal.
  void resume(int tid, int signal) const;

  // Resumes the thread. Returns true if instead its process is no longer traced.
  bool on_system_call(int tid);

 private:
  std::set<int> watched_;
};

}  // namespace pyext::run
