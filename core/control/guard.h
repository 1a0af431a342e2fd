#pragma once

#include <set>
#include <string>
#include <vector>

#include "control/host.h"
#include "support/file.h"

namespace pyext::control {

// A debugger that is killed leaves its breakpoint instructions in the target, which dies of SIGTRAP
// at the next one. And a debugger that detaches does not always tell its plugins first. So while
// pyext has something in a local process, a small process of its own, `pyext guard`, waits for the
// debugger to go. It then takes out pyext's hidden breakpoints, and wakes the agent, which removes
// its hooks. This class is the debugger's link to that process.
class Guard {
 public:
  // Call it before the breakpoints are planted. The guard starts at the first call that has any.
  void cover_traps(const std::vector<Address>& traps, Host& host);
  // `function` is the pending call that wakes the agent, or null if there is no need to.
  void cover_agent(Address function);
  // Whether there are hardware watchpoints, which would also stay and raise SIGTRAP. Call it before
  // they are set, and after they are removed.
  void cover_watchpoints(bool any, Host& host);
  // The debugger has let go of the process in an orderly way, and has removed its breakpoints.
  void release();
  // What to tell the user, once, if the guard did not start.
  std::string take_warning() { return std::exchange(warning_, {}); }

 private:
  void start(Host& host);

  Descriptor socket_;
  std::string warning_;
  bool tried_ = false;
  std::set<Address> traps_;
  Address agent_;
};

// The work of `pyext guard`, whose standard input is the link. It goes into the background at once.
void run_guard(int pid);

}  // namespace pyext::control
