#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frontends/dap/breakpoints.h"
#include "frontends/dap/interrupter.h"
#include "frontends/dap/threads.h"

namespace pyext::dap {

// A stop of one thread that the editor is to hear of.
struct Stopped {
  int pid = 0;
  int tid = 0;
  std::string signal;
  std::vector<int> native_breakpoints;
  std::vector<control::StopReason> reasons;  // pyext's own
  std::string failure;                       // of pyext or of the debugger

  // Null unless an evaluation has ended.
  const control::Evaluated* evaluation() const;
  bool is_fault() const { return !signal.empty() || !failure.empty(); }
};

// Runs the program, and tells the stops that matter to the user from the rest.
//
// The debugger also stops for a log message, for a hit that does not count yet, and to answer a
// request. A step must outlast those. So the Controller hears of no stop from the plugin, and
// only of those that settle() is called for.
class Runner : public Session::Observer {
 public:
  Runner(Services& services, Breakpoints& breakpoints, Threads& threads);
  ~Runner() override;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // The thread whose step or evaluation is under way; 0 if all threads just run.
  void set_stepping(int tid);
  // Until the debugger next stops. What it stopped for is then in take_stop() and exit_status().
  void resume(const Interrupter::Triage& triage, Interrupter::Clock::time_point deadline);
  // The same, but breakpoints do not count. Returns the evaluation's end, or a fault.
  std::optional<Stopped> resume_evaluation(const Interrupter::Triage& triage,
                                           Interrupter::Clock::time_point deadline);
  // One of the debugger's own commands. Call collect_stops() afterwards.
  std::string execute(const std::string& command, const Interrupter::Triage& triage);
  // Returns whether the debugger has stopped since the last call.
  bool collect_stops();
  // Those of a function that the debugger has called, and has returned from.
  void drop_halts();

  // Several threads or workers can stop together. The editor is told of one at a time.
  std::optional<Stopped> take_stop();
  std::optional<int> exit_status() const { return exit_status_; }

  // Ends any step, as the program now stays stopped.
  void settle(int tid);
  // Tells the editor why breakpoints are not bound, if libraries have been loaded since the last
  // time.
  void explain_breakpoints();
  bool is_loader_quiet() const { return Interrupter::Clock::now() >= quiet_at_; }
  void on_breakpoints_changed() { must_explain_ = true; }
  // Leaves the attached processes running, with no signal of pyext's waiting in them.
  void detach();

 private:
  bool wants(const control::Event& event) override;
  void on_action(const control::Event& event, const control::Action& action,
                 control::Processes::Member& process) override;
  void on_failure(const Error& error) override;

  std::vector<int> running_processes() const;
  Interrupter::Clock::time_point next_look() const;
  void run_until(Interrupter::Clock::time_point deadline, const Interrupter::Triage& triage);
  Stopped weigh(const Halt& halt);
  void notify_halted(int tid);

  Services& services_;
  Breakpoints& breakpoints_;
  Threads& threads_;
  Interrupter interrupter_;
  DebuggedThread stepping_;
  std::map<int, std::vector<control::StopReason>> reasons_;  // by the thread
  std::string failure_;
  std::deque<Stopped> stops_;
  std::optional<int> exit_status_;
  Interrupter::Clock::time_point holds_until_ = Interrupter::Clock::time_point::max();
  Interrupter::Clock::time_point deadline_;  // of the caller of resume()
  bool is_resuming_ = false;
  bool is_evaluating_ = false;
  bool must_explain_ = false;
  Interrupter::Clock::time_point quiet_at_;
};

}  // namespace pyext::dap
