#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "control/call_resolver.h"

namespace pyext::control {

// A function that a step has entered from Python. In a stripped library, nothing else tells its
// frame from those of the glue.
struct Landing {
  Address function;
  Address caller_sp;

  std::strong_ordering operator<=>(const Landing&) const = default;
};

// What the steps of one process remember of their earlier stops.
struct StepHistory {
  std::set<Landing> landings;
  // Where calls are inlined, one pc is in several lines. The last stop showed the one at `depth`.
  Address pc;
  size_t depth = 0;
};

// The native half of one step: the hidden breakpoints at which it may end, and what each hit means.
class NativeStep {
 public:
  NativeStep(Reach reach, int tid, StepHistory& history)
      : reach_(reach), tid_(tid), history_(history) {}

  // These get the selected thread's frames from the one that is stepped outward, with their lines.
  void begin_in_python(std::span<const Frame> frames, CodeMap& code);
  // `is_innermost` is false if the frame has called another that must return first.
  void begin_in_native(std::span<const Frame> frames, bool is_innermost, Host& host, CodeMap& code);
  // The agent has seen a call.
  void add(const CallResolver& resolver);

  void add_traps(std::vector<Address>& out) const;
  // Another library may come to lie at those addresses.
  void forget_unloaded(Libraries& libraries);
  // It stops if the step is over.
  Action on_trap(Address pc, Host& host);

 private:
  struct Return {
    Address pc;
    Address sp;
    bool finishes_line = false;  // or else the step ends there
  };

  bool is_destination(std::span<const Frame> frames, bool after_glue, CodeMap& code) const;
  void aim_at_caller(std::span<const Frame> frames, bool after_glue, CodeMap& code);
  void aim_at_handlers(CodeMap& code);
  void search_from(Address pc, Host& host, CodeMap& code);
  void pass_gate(Address pc, Host& host, CodeMap& code);
  void on_catch(std::span<const Frame> frames, CodeMap& code);
  Action stop(ProcessStacks stacks, Address pc, bool in_stepped_frame, CodeMap& code);

  Reach reach_;
  int tid_;
  StepHistory& history_;
  Position from_;
  Address caller_sp_;  // of the frame that is stepped, and so the same all through it
  Goals goals_;
  std::set<Address> calls_;  // the entries that a line of Python may call
  std::map<Address, CallResolver::Callback> callbacks_;
  std::optional<Return> return_;
  std::set<Address> handlers_;  // the C++ runtime's function that each `catch` calls first
};

}  // namespace pyext::control
