#pragma once

#include <csignal>

namespace pyext {

// While one lives, SIGINT, SIGTERM and SIGHUP wait instead of reaching this thread. They arrive
// when the outermost one ends.
class HeldSignals {
 public:
  HeldSignals();
  ~HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;

 private:
  sigset_t before_{};
};

}  // namespace pyext
