#pragma once

#include <memory>

#include "control/agent_channel.h"
#include "control/breakpoint_table.h"
#include "control/evaluation.h"
#include "control/hook_watchpoints.h"
#include "control/injector.h"
#include "control/native_errors.h"
#include "control/stepper.h"

namespace pyext::control {

// Python breakpoints and steps in one process. It only joins these parts:
//
//   BreakpointTable, Stepper   what the user wants; each writes its part of the agent's settings
//   AgentWatches               the same for the modules that packs add to the agent
//   Evaluation                 the same for py-eval
//   AgentChannel               brings those settings to the agent, and its messages back
//   Injector                   makes a thread run the agent, for as long as the channel is behind
//   HookWatchpoints            wakes an agent that has taken its hooks off
//   NativeErrors               records where extensions set exceptions, for break-on-raise
class PythonControl {
 public:
  explicit PythonControl(
      std::shared_ptr<BreakpointTable> table = std::make_shared<BreakpointTable>(),
      bool is_child = false)
      : table_(std::move(table)), is_child_(is_child), announced_(is_child) {}

  // Call changed() after any change to these.
  BreakpointTable& breakpoints() { return *table_; }
  // The user is not told how pyext hooks into Python.
  void omit_announcement() { announced_ = true; }
  // These four return what to tell the user.
  std::string changed(Host& host);
  // The same, if the table has changed while another process was selected.
  std::string catch_up(Host& host);
  // Keeps a Python breakpoint for each of the debugger's own in a .py file.
  std::string follow_debugger(Host& host);
  // From the frame at this position of the selected thread's stack.
  std::string step(StepKind kind, const ThreadStack& thread, size_t position, Host& host);
  void step_into_libraries(bool on) { stepper_.enter_libraries(on); }
  // In that frame. The debugger must then resume the program.
  void evaluate(const Evaluation::Request& request, const ThreadStack& thread, size_t position,
                Host& host);

  bool is_active() const {
    return !table_->empty() || evaluation_.is_unfinished() || stepper_.is_under_way() ||
           channel_.state() == AgentChannel::State::kBehind;
  }
  void add_traps(std::vector<Address>& out) const;
  // Whether the selected thread stands where a Python breakpoint or a step has stopped it.
  bool made_last_stop(Host& host) const;
  // The stack pointer of the interpreter's frame, if the selected thread stands in the agent.
  Address frame_of_line(Host& host) const;

  bool has_lost_stub(Host& host) const { return injector_.has_lost_stub(host); }
  void on_libraries(Host& host);
  // For every hidden breakpoint, also one at which another command stops.
  void before_trap(Address pc, Host& host);
  Action on_trap(Address pc, Host& host);
  Action on_hook_watchpoint(Host& host);
  // The debugger has stopped. If that was for something else, a step is over.
  void on_stopped(Host& host);
  // When the debugger has the symbols for that stop. Returns what to tell the user.
  std::string after_stop(Host& host) { return evaluation_.on_stopped(host); }
  // Sees to it that the agent looks for the debugger as soon as the process goes on. Returns false
  // if it could not.
  bool on_leaving(Host& host);
  // The pending call that makes the agent look for the debugger; null if it has no hooks.
  Address wake_function() const { return is_active() ? injector_.function() : Address(); }
  std::string on_exit() const;
  void program_ended(Ending ending);

 private:
  std::string lasting_settings() const;
  bool publish();
  bool prepare_step_alone(const ThreadStack& thread, Host& host);
  bool is_at_message(Host& host) const;
  void answer(const ThreadStack& thread, Host& host);
  bool answer_any(const ProcessStacks& stacks, Host& host);
  std::string interrupt_loops(const ProcessStacks& stacks, Host& host);
  std::string announcement(Host& host);
  Action dispatch_trap(Address pc, Host& host);
  Action on_notified(Host& host);
  Action on_injected(Host& host);
  Action on_message(const Message& message, const ProcessStacks& stacks, Host& host);
  Action on_line(const Message& message, Host& host);
  void update_native_errors(Host& host);
  void end_step();

  std::shared_ptr<BreakpointTable> table_;
  bool is_child_;
  Stepper stepper_;
  Evaluation evaluation_;
  NativeErrors native_errors_;
  AgentChannel channel_;
  Injector injector_;
  HookWatchpoints hook_watchpoints_;
  std::string delivered_;  // the lasting settings that the agent has
  bool asleep_ = false;
  int failed_injections_ = 0;
  Address last_stop_;        // the pc of the last stop that this has asked for
  bool must_inject_ = true;  // False if the agent may as well hear the news when it next calls.
  bool announced_;
  bool unanswered_ = false;  // a failure has left a thread at its message
};

}  // namespace pyext::control
