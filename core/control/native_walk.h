#pragma once

#include <optional>
#include <vector>

#include "control/host.h"
#include "control/native_entries.h"

namespace pyext::control {

// step-native: goes through a Python line an instruction at a time, and runs past the calls that
// lead nowhere, until the thread enters a function of an extension's author.
class NativeWalk {
 public:
  // The thread stands at a Python line.
  explicit NativeWalk(const ThreadStack& thread);

  // With Resume::kShow it has landed, with kContinue it has given up, and with kNo something else
  // has stopped it.
  Action on_arrival(Address pc, Address sp, Host& host);

  void add_traps(std::vector<Address>& out) const;
  bool runs_to(Address pc) const { return return_ && (pc == goal_ || pc == return_->pc); }
  bool stops_at(Address pc, Host& host) const;

  // For the user, if the line ends first.
  std::string why_not_landed() const;

 private:
  struct Point {
    Address pc;
    Address sp;
  };
  struct Call {
    Address sp;  // at its first instruction
    BindingState binding;
    Address from;  // the instruction that made it
    bool in_stub = false;
    bool by_name = false;
  };

  bool is_entry(Point here, Stop& stop) const;
  Action on_entry(Point here, Host& host);
  Action run_to(Address goal, Point entry, Stop& stop);
  static Action land(Host& host);

  int tid_;
  Address top_;                  // of the stack of the interpreter loop that runs the line
  std::optional<Point> return_;  // to which it runs
  Address goal_;                 // or to here, if that comes first
  bool lands_at_goal_ = false;
  Point last_;
  std::vector<Call> calls_;
  NativeEntries entries_;
  uint64_t steps_ = 0;
};

}  // namespace pyext::control
