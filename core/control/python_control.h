#pragma once

#include "control/hook_watchpoints.h"
#include "control/injection.h"
#include "control/native_walk.h"
#include "control/python_breakpoints.h"

namespace pyext::control {

enum class StepMode : uint8_t { kNone, kStep, kNext, kFinish, kArrive, kNative };

// py-break and the Python steps. The agent in control/agent hooks the interpreter. injection.h
// brings it there, and mailbox.h talks to it. Each change of the settings has a new version, and
// pyext keeps trying to reach the agent until that version is delivered.
class PythonControl {
 public:
  // Call changed() after any change to these.
  std::vector<PythonBreakpoint>& breakpoints() { return breakpoints_; }
  int add(PythonBreakpoint breakpoint);
  // Returns what to tell the user.
  std::string changed(Host& host);
  // Keeps one for each of the debugger's own breakpoints in a .py file. Returns the same.
  std::string follow_debugger(Host& host);
  // From the frame at this position of the selected thread's stack.
  std::string step(StepMode mode, const ThreadStack& thread, size_t position, Host& host);

  bool is_active() const {
    return !breakpoints_.empty() || step_.mode != StepMode::kNone || delivered_ != version_;
  }
  // Such events come in thousands, and between them only memory changes.
  bool is_part_of_walk(const Event& event) const {
    return walk_ && (event.kind == Event::Kind::kArrived ||
                     (event.kind == Event::Kind::kTrap && walk_->runs_to(event.pc)));
  }
  void add_traps(std::vector<Address>& out) const;

  bool has_lost_stub(Host& host) const { return injection_.has_lost_stub(host); }
  void on_libraries(Host& host);
  Action on_trap(Address pc, Host& host);
  Action on_hook_watchpoint(Host& host);
  Action on_arrival(const Event& event, Host& host);
  // The debugger has stopped. If that was for something else, a step is over.
  void on_stopped(Host& host);
  // Sees to it that the agent looks for the debugger as soon as the process goes on. Returns false
  // if it could not.
  bool on_leaving(Host& host);
  // The pending call that makes the agent look for the debugger; null if it has no hooks.
  Address wake_function() const { return is_active() ? injection_.function() : Address(); }
  std::string on_exit() const;
  void program_ended(Ending ending);

 private:
  struct Step {
    StepMode mode = StepMode::kNone;
    Address pthread;
    size_t depth = 0;  // of the frame, from the outermost
  };

  std::string settings() const;
  std::string announcement(Host& host);
  void answer(const ThreadStack& thread, Host& host);
  bool answer_any(const ProcessStacks& stacks, Host& host);
  std::string interrupt_loops(const ProcessStacks& stacks, Host& host);
  Action on_notified(Host& host);
  Action on_injected(Host& host);
  Action on_message(const ProcessStacks& stacks, Host& host);
  Action on_line(std::string_view numbers, const std::string& problem, Host& host);
  // `line` is 0 if the file has no code at or after the breakpoint's line.
  std::string on_bound(int number, const std::string& file, int line);
  void end_step();

  std::vector<PythonBreakpoint> breakpoints_;
  int last_number_ = 0;
  Step step_;
  std::optional<NativeWalk> walk_;
  std::string why_not_landed_;  // of a walk that has given up
  HookWatchpoints hook_watchpoints_;
  bool asleep_ = false;
  int hits_at_step_ = 0;  // of the debugger's own breakpoints
  Injection injection_;
  Address notify_address_;
  uint64_t attachment_ = 0;  // tells the agent this debugger's versions from an earlier one's
  uint64_t version_ = 0;
  uint64_t delivered_ = 0;
  int failed_tries_ = 0;
  bool aimed_ = false;
  bool announced_ = false;
  bool unanswered_ = false;  // a failure has left a thread at its message
};

}  // namespace pyext::control
