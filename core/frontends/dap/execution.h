#pragma once

// Whether the program runs or is stopped, as the editor sees it. Every way of resuming the program
// goes through here, so that each ends in one "stopped" or "exited" event.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "frontends/dap/runner.h"
#include "frontends/dap/stacks.h"
#include "frontends/dap/start.h"
#include "frontends/dap/stop_report.h"
#include "frontends/dap/stopped_program.h"

namespace pyext::dap {

class Execution final : public StoppedProgram {
 public:
  enum class State : uint8_t { kEmpty, kConfiguring, kRunning, kStopped, kEnded };

  // A step, as a command of pyext and as one of the debugger for code on a GPU.
  struct Step {
    std::string_view command;
    std::string_view on_device;
  };

  // `forget_values` is called whenever the values of the last stop end.
  Execution(Services& services, Breakpoints& breakpoints, Threads& threads, Stacks& stacks,
            std::function<void()> forget_values);

  State state() const { return state_; }
  // These throw an Error that says what the state is.
  void require_program() const;
  void require_stopped() const;

  // These change the state, but the program runs only in advance().
  void on_started(const Started& started);
  void finish_configuration();
  void resume();
  void step(int tid, Step step);
  // After a command of pyext has begun a step in this thread.
  void follow_step(int tid);
  // It names that thread in the event, if there is one.
  void pause(int tid);

  // Runs the program until the debugger next stops, whether that is for the user or not.
  void advance(const Interrupter::Triage& triage);
  // The debugger notices that a stopped program has been killed only when it fails to read it.
  void end_if_killed();
  // Sends the events that had to wait for the response to a request.
  void send_waiting_events();
  // The program stays stopped, and the user is told why.
  void stop_after(const std::exception& error);
  // Leaves an attached program running. The relay ends one that was launched.
  void leave();

  void on_breakpoints_changed();
  Json list_threads();
  Json exception_info(int tid) const;

  void in_frame(int frame, const std::function<void(Context&, const Frame&)>& work) override;
  control::Evaluated run_python(int frame, const control::Evaluation::Request& request) override;
  // After py-eval has begun in this thread. With 0 `seconds` it waits until the user pauses.
  control::Evaluated await_evaluation(int tid, double seconds);
  // Returns what it printed. It may run the program.
  std::string run_debugger_command(std::string_view line);
  // Call it after the debugger may have called a function of the program.
  void after_native_calls();

 private:
  // A thread that is on its way to a Python line, to pause there.
  struct Pausing {
    DebuggedThread thread;
    Interrupter::Clock::time_point deadline;
  };

  void require_live() const;
  void begin_running(int stepping_thread);
  void stop_soon(const Stopped& stopped, Cause otherwise);
  // Returns how long to wait for that line; nothing if no step has begun.
  std::optional<std::chrono::milliseconds> begin_step_to_python_line();
  void stop(Stopped stopped, Cause otherwise);
  bool end_soon_if_exited();
  void end(int exit_status);

  Services& services_;
  Breakpoints& breakpoints_;
  Threads& threads_;
  Stacks& stacks_;
  std::function<void()> forget_values_;
  Runner runner_;

  State state_ = State::kEmpty;
  Started::How how_ = Started::How::kLaunched;
  std::optional<Pausing> pausing_;
  int stopped_thread_ = 0;
  Json exception_;
  bool must_renew_names_ = true;
  std::vector<std::function<void()>> waiting_events_;
};

}  // namespace pyext::dap
