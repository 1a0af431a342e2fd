#pragma once

#include <cstdint>

#include "support/file.h"

namespace pyext::run {

// Whom a signal that pyext got was sent to, from the fewest recipients to the most.
enum class Recipients : uint8_t {
  kPyextAlone,
  kProcessGroup,
  kEveryProcess,  // one by one, as systemd and Slurm do
};

// The kernel does not say whether a signal was sent to a process or to its group. Two idle helper
// processes with all signals blocked let pyext find out:
//
//     pyext ─┬─ the job
//            └─ signal-relay, in a session of its own
//                 └─ signal-witness, in pyext's process group
//
// pyext cannot pass on SIGKILL and SIGSTOP. When they are sent to its group, signal-relay sees them
// hit its child, and passes them on.
class Witnesses {
 public:
  // Without the helpers, as at the limit on processes, every signal seems sent to pyext alone.
  explicit Witnesses(int job);
  ~Witnesses() { dismiss(); }
  Witnesses(const Witnesses&) = delete;
  Witnesses& operator=(const Witnesses&) = delete;

  // Takes the signal from the helpers, so each one that is sent is reported once.
  Recipients take(int signal);
  // Signals pyext's own group in a way that take() will not report.
  void signal_own_group(int signal);

  // Ends the helpers, and waits for them.
  void dismiss();

 private:
  bool ask(const Descriptor& helper, int signal);

  int relay_pid_ = -1;
  Descriptor relay_;
  Descriptor witness_;
  uint32_t questions_ = 0;
};

}  // namespace pyext::run
