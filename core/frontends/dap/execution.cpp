#include "frontends/dap/execution.h"

#include <csignal>

#include "frontends/commands/groups.h"
#include "frontends/commands/table.h"
#include "packs/selected_frame.h"
#include "platform/linux/procfs.h"
#include "support/log.h"

namespace pyext::dap {
namespace {

// How long a pause waits for a Python line. A thread in the C library is most often asleep.
constexpr std::chrono::milliseconds kWaitInInterpreter{2000};
constexpr std::chrono::milliseconds kWaitInCLibrary{250};

Json continued_event(int tid) {
  return event("continued", {{"threadId", tid}, {"allThreadsContinued", true}});
}

bool has_pause(const std::deque<Json>& requests) {
  return std::ranges::any_of(requests,
                             [](const Json& each) { return each.at("command") == "pause"; });
}

// While one request is being answered, the others wait.
Interrupter::Need stop_only_for_pause(const Json& request) {
  return request.at("command") == "pause" ? Interrupter::Need::kStop : Interrupter::Need::kLater;
}

}  // namespace

Execution::Execution(Services& services, Breakpoints& breakpoints, Threads& threads, Stacks& stacks,
                     std::function<void()> forget_values)
    : services_(services),
      breakpoints_(breakpoints),
      threads_(threads),
      stacks_(stacks),
      forget_values_(std::move(forget_values)),
      runner_(services, breakpoints, threads) {}

void Execution::require_program() const {
  if (state_ == State::kEmpty)
    throw Error("there is no program yet. Launch one, or attach to one.");
  if (state_ == State::kEnded) throw Error("the program has ended.");
}

void Execution::require_stopped() const {
  require_program();
  if (state_ != State::kStopped) throw Error("the program is running. Pause it first.");
}

void Execution::require_live() const {
  if (how_ == Started::How::kCore)
    throw Error("a core file cannot run. Launch the program instead.");
}

void Execution::on_started(const Started& started) {
  how_ = started.how;
  state_ = State::kConfiguring;
  services_.driver.take_halts();
  threads_.set_first_process(started.pid);
}

void Execution::finish_configuration() {
  if (state_ != State::kConfiguring) return;
  if (how_ == Started::How::kCore) {
    services_.with_context(
        [&](Context& context) { stop_soon(find_crash(context), Cause::kPause); });
    return;
  }
  if (how_ == Started::How::kAttached) threads_.refresh(true);
  begin_running(0);
}

void Execution::begin_running(int stepping_thread) {
  runner_.set_stepping(stepping_thread);
  stacks_.forget();
  forget_values_();
  state_ = State::kRunning;
}

void Execution::resume() {
  require_live();
  if (state_ != State::kStopped) return;
  begin_running(0);
  if (const std::optional<Stopped> other = runner_.take_stop())
    stop_soon(*other, Cause::kBreakpoint);
}

void Execution::step(int tid, Step step) {
  require_live();
  services_.driver.select_thread(tid);
  bool is_on_device = false;
  services_.with_context([&](Context& context) {
    context.selection() = {};
    is_on_device = context.debugger()->device_focus().has_value();
    if (!is_on_device) run_command(context, step.command, "");
  });
  if (is_on_device) {
    run_debugger_command(step.on_device);
  } else {
    begin_running(tid);
  }
}

void Execution::follow_step(int tid) {
  begin_running(tid);
  services_.link.send(continued_event(tid));
}

void Execution::pause(int tid) {
  if (state_ != State::kRunning) return;
  const std::vector<DebuggedThread> all = services_.driver.threads();
  const auto asked = std::ranges::find(all, tid, &DebuggedThread::tid);
  const DebuggedThread thread = asked == all.end() ? all.at(0) : *asked;
  if (pausing_) return;
  runner_.settle(thread.tid);
  const std::optional<std::chrono::milliseconds> wait = begin_step_to_python_line();
  if (!wait) {
    stop_soon({thread.pid, thread.tid}, Cause::kPause);
    return;
  }
  runner_.set_stepping(thread.tid);
  pausing_ = {thread, Interrupter::Clock::now() + *wait};
}

// Python can be evaluated only at a line. A thread in the user's native code stays where it is.
std::optional<std::chrono::milliseconds> Execution::begin_step_to_python_line() try {
  std::optional<std::chrono::milliseconds> wait;
  services_.with_context([&](Context& context) {
    context.selection() = {};
    const SelectedFrame selected(context);
    const auto own = std::ranges::find_if(selected.frames(), [](const Frame& each) {
      return each.python ||
             (each.site->glue != kInterpreterGlue && each.site->glue != kRuntimeGlue);
    });
    if (own == selected.frames().end() || !own->python || context.debugger()->device_focus())
      return;
    run_command(context, "py-step", "");
    wait = selected.frames()[0].site->glue == kRuntimeGlue ? kWaitInCLibrary : kWaitInInterpreter;
  });
  return wait;
} catch (const Error& error) {
  log::failure("pause at a Python line", error);
  return std::nullopt;
}

void Execution::advance(const Interrupter::Triage& triage) {
  runner_.resume(triage, pausing_ ? pausing_->deadline : Interrupter::Clock::time_point::max());
  if (const std::optional<int> status = runner_.exit_status()) {
    end(*status);
  } else if (const std::optional<Stopped> stopped = runner_.take_stop()) {
    stop(*stopped, Cause::kPause);
  } else if (pausing_ && Interrupter::Clock::now() >= pausing_->deadline) {
    const DebuggedThread thread = pausing_->thread;
    const bool has_ended =
        std::ranges::count(services_.driver.threads(), thread.tid, &DebuggedThread::tid) == 0;
    stop({thread.pid, has_ended ? threads_.first_process() : thread.tid}, Cause::kPause);
  } else if (runner_.is_loader_quiet()) {
    runner_.explain_breakpoints();
  }
}

void Execution::end_if_killed() {
  if (state_ != State::kStopped || how_ == Started::How::kCore) return;
  const int pid = threads_.first_process();
  const auto has_exited = [&](int tid) { return procfs::has_exited(pid, tid); };
  if (has_exited(pid) && std::ranges::all_of(procfs::thread_ids(pid), has_exited))
    end(128 + SIGKILL);
}

void Execution::send_waiting_events() {
  for (const auto& send : std::exchange(waiting_events_, {})) send();
}

void Execution::stop_soon(const Stopped& stopped, Cause otherwise) {
  waiting_events_.emplace_back([=, this] { stop(stopped, otherwise); });
}

void Execution::stop(Stopped stopped, Cause otherwise) {
  if (std::exchange(pausing_, std::nullopt))
    std::erase_if(stopped.reasons, [](const auto& each) {
      return std::holds_alternative<control::StepEnded>(each);
    });
  // An editor that hears of two stops in a row may resume the second thread.
  if (state_ == State::kStopped) services_.link.send(continued_event(stopped.tid));
  runner_.settle(stopped.tid);
  forget_values_();
  StopReport report = report_stop(stopped, otherwise, breakpoints_, services_);
  const bool was_led = report.cause != Cause::kException && report.cause != Cause::kPause;
  stacks_.forget(was_led ? stopped.tid : 0);
  state_ = State::kStopped;
  stopped_thread_ = stopped.tid;
  exception_ = std::move(report.exception);
  must_renew_names_ = must_renew_names_ || report.cause != Cause::kStep;
  services_.print(report.console);
  services_.link.send(event("stopped", std::move(report.event)));
  runner_.explain_breakpoints();
}

void Execution::stop_after(const std::exception& error) {
  services_.print(printable_lines(fmt::format("pyext: {}", error.what())) + "\n");
  if (state_ != State::kRunning) return;
  pausing_.reset();
  state_ = State::kStopped;
  stopped_thread_ = threads_.first_process();
  exception_ = {};
  services_.link.send(
      event("stopped",
            {{"reason", "pause"}, {"threadId", stopped_thread_}, {"allThreadsStopped", true}}));
}

bool Execution::end_soon_if_exited() {
  const std::optional<int> status = runner_.exit_status();
  if (status) waiting_events_.emplace_back([=, this] { end(*status); });
  return status.has_value();
}

void Execution::end(int exit_status) {
  if (std::exchange(state_, State::kEnded) == State::kEnded) return;
  runner_.explain_breakpoints();
  breakpoints_.print_unbound();
  if (exit_status != 0)
    services_.print(fmt::format("The program has ended with status {}.\n", exit_status));
  services_.link.send(event("exited", {{"exitCode", exit_status}}));
  services_.link.send(event("terminated"));
}

void Execution::leave() {
  if (how_ == Started::How::kAttached) runner_.detach();
}

void Execution::on_breakpoints_changed() {
  if (state_ == State::kConfiguring && how_ == Started::How::kLaunched)
    return;  // Nothing is loaded.
  waiting_events_.emplace_back([this] {
    runner_.on_breakpoints_changed();
    runner_.explain_breakpoints();
  });
}

Json Execution::list_threads() {
  if (state_ == State::kEnded) return {{"threads", Json::array()}};
  if (state_ == State::kStopped) threads_.refresh(std::exchange(must_renew_names_, false));
  return threads_.list();
}

Json Execution::exception_info(int tid) const {
  if (tid != stopped_thread_ || exception_.is_null())
    throw Error("thread {} has not stopped at an exception.", tid);
  return exception_;
}

void Execution::in_frame(int frame, const std::function<void(Context&, const Frame&)>& work) {
  require_stopped();
  stacks_.in_frame(frame != 0 ? frame : stacks_.top_frame(stopped_thread_), work);
}

control::Evaluated Execution::run_python(int frame, const control::Evaluation::Request& request) {
  int tid = 0;
  in_frame(frame, [&](Context& context, const Frame& /*frame*/) {
    tid = context.selected_thread();
    begin_evaluation(context, request);
  });
  return await_evaluation(tid, request.seconds);
}

// The agent ends an evaluation that takes too long, but cannot end one that waits in native code.
control::Evaluated Execution::await_evaluation(int tid, double seconds) {
  using Clock = Interrupter::Clock;
  constexpr double kMargin = 2;
  const Clock::time_point deadline =
      seconds == 0 ? Clock::time_point::max()
                   : Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                        std::chrono::duration<double>(seconds + kMargin));
  runner_.set_stepping(tid);
  stacks_.forget_other_threads(tid);
  for (;;) {
    const std::optional<Stopped> stopped = runner_.resume_evaluation(stop_only_for_pause, deadline);
    if (end_soon_if_exited()) throw Error("the program has ended during the evaluation.");
    if (const control::Evaluated* result = stopped ? stopped->evaluation() : nullptr) {
      runner_.settle(tid);
      return *result;
    }
    if (stopped) {
      stop_soon(*stopped, Cause::kPause);
      throw Error("the program has stopped during the evaluation.");
    }
    if (Clock::now() >= deadline || has_pause(services_.link.requests()) ||
        services_.link.is_closed()) {
      stop_soon({.tid = tid}, Cause::kPause);
      throw Error(
          "the evaluation waits in native code. It ends when the program goes on and that "
          "returns.");
    }
  }
}

std::string Execution::run_debugger_command(std::string_view line) {
  std::string text;
  const auto report_stops = [this] {
    if (!runner_.collect_stops() || end_soon_if_exited()) return;
    Stopped here;
    services_.with_context([&](Context& context) { here.tid = context.selected_thread(); });
    stop_soon(runner_.take_stop().value_or(here), Cause::kStep);
  };
  try {
    text = runner_.execute(std::string(line), stop_only_for_pause);
  } catch (const Error&) {
    report_stops();
    throw;
  }
  report_stops();
  return text;
}

// The debugger counts it as a stop when such a call is cut short.
void Execution::after_native_calls() {
  runner_.drop_halts();
  end_soon_if_exited();
}

}  // namespace pyext::dap
