#pragma once

#include <string_view>

#include "control/host.h"

namespace pyext::control {

// Python 3.11's hooks slow every call, so the agent takes them off while no function with a
// breakpoint runs. Debug registers then watch those functions' code objects, and at a call the
// agent's waker is written in as the thread's profile function. A detach leaves nothing behind.
class HookWatchpoints {
 public:
  // The selected thread is in the agent's profile function. `objects` has the addresses of the
  // waker and of the code objects. Returns false if they cannot be watched.
  bool set(std::string_view objects, Host& host);
  void clear(Host& host);
  bool are_set() const { return static_cast<bool>(waker_); }

  // Where new code starts to run, which may have breakpoints too.
  Address trap() const { return new_code_; }

  // The selected thread is at one of the watchpoints or at that trap. Returns false if it has a
  // profile function already.
  bool wake(Host& host) const;

 private:
  cpython::Object waker_;
  Address trampoline_;  // the C function behind sys.setprofile
  Address new_code_;
};

}  // namespace pyext::control
