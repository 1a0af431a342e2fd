#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "support/file.h"

namespace pyext::run {

// The command, as a child of this process. It gets the signal mask and dispositions that pyext was
// started with.
class Job {
 public:
  // Blocks all of pyext's signals for good. The child waits for start(), and exits if pyext ends
  // before that.
  explicit Job(const std::vector<std::string>& command);

  int pid() const { return pid_; }
  void start();

 private:
  int pid_ = 0;
  Descriptor gate_;
};

// Ends this process as the job has ended, but leaves no core of its own.
[[noreturn]] void end_like(const siginfo_t& end);

}  // namespace pyext::run
