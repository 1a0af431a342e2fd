#include "frontends/dap/runner.h"

#include "support/log.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

using Kind = control::Event::Kind;

// After the last library, the time until unbound breakpoints are explained.
constexpr std::chrono::seconds kQuietLoader{2};

}  // namespace

Runner::Runner(Parts& parts, Breakpoints& breakpoints, Threads& threads)
    : parts_(parts), breakpoints_(breakpoints), threads_(threads), interrupter_(parts.link) {
  parts_.session.set_observer(this);
}

Runner::~Runner() {
  parts_.session.set_observer(nullptr);
}

bool Runner::wants(const control::Event& event) {
  return event.kind != Kind::kStopped;
}

void Runner::on_action(const control::Event& event, const control::Action& action,
                       control::Processes::Member& process) {
  Debugger& debugger = process.host.debugger();
  // Those at the exit name breakpoints by numbers that the editor does not show.
  if (event.kind != Kind::kExited) parts_.print(action.notices);
  if (action.stops()) reasons_[debugger.selected_thread()] = action.reasons;

  const bool has_loaded = event.kind == Kind::kLoader;
  breakpoints_.announce_bound(process.controller, has_loaded);
  if (has_loaded && breakpoints_.has_unbound_native()) {
    must_explain_ = true;
    quiet_at_ = Interrupter::Clock::now() + kQuietLoader;
    interrupter_.stop_at(quiet_at_);
  }

  const bool has_ended = event.kind == Kind::kGone || event.kind == Kind::kExited;
  if (!has_ended && event.kind != Kind::kForked && event.kind != Kind::kExec) return;
  const DebuggedProcess selected = debugger.selected_process();
  if (has_ended) {
    threads_.on_worker_ended(selected.number);
  } else if (const auto origin = debugger.origin(); origin && selected.is_child) {
    threads_.on_worker_started(selected.number, origin->pid);
  }
}

void Runner::on_failure(const Error& error) {
  failure_ = error.what();
}

void Runner::set_stepping(int tid) {
  stepping_ = {tid == 0 ? 0 : threads_.process_of(tid), tid};
}

// At the start of a step in a worker, only that worker runs.
std::vector<int> Runner::running_processes() const {
  std::vector<int> pids{threads_.first_process()};
  if (stepping_.pid != 0 && stepping_.pid != pids[0]) pids.push_back(stepping_.pid);
  return pids;
}

void Runner::resume(const Interrupter::Triage& triage) {
  try {
    if (stepping_.tid != 0) parts_.driver.select_thread(stepping_.tid);
  } catch (const Error& error) {
    log::failure("go on with a step", error);  // The thread has ended.
    stepping_ = {};
  }
  try {
    interrupter_.listen_during([&] { parts_.driver.resume(stepping_.tid != 0); },
                               running_processes(), triage);
  } catch (const Error& error) {
    on_failure(error);
  }
  collect_stops();
}

bool Runner::execute(const std::string& command, std::string& output,
                     const Interrupter::Triage& triage) {
  interrupter_.listen_during([&] { output = parts_.driver.execute(command); }, running_processes(),
                             triage);
  return collect_stops();
}

// Returns whether the debugger had any.
bool Runner::collect_stops() {
  const std::vector<Halt> halts = parts_.driver.take_halts();
  for (const Halt& halt : halts) {
    if (halt.tid == 0) {
      exit_status_ = halt.exit_status;
      continue;
    }
    Stopped stopped{halt.pid, halt.tid, halt.signal};
    if (halt.signal == "SIGSTOP" && interrupter_.claim_stop(halt.pid)) stopped.signal.clear();
    if (auto own = reasons_.extract(halt.tid)) stopped.reasons = std::move(own.mapped());
    for (const int number : halt.breakpoints) {
      if (halts.size() > 1) parts_.driver.select_thread(halt.tid);
      if (breakpoints_.on_native_hit(number)) stopped.native_breakpoints.push_back(number);
    }
    if (&halt == &halts.back()) stopped.failure = std::exchange(failure_, "");
    if (!stopped.signal.empty() || !stopped.reasons.empty() || !stopped.failure.empty() ||
        !stopped.native_breakpoints.empty())
      stops_.push_front(std::move(stopped));
  }
  reasons_.clear();
  if (!failure_.empty() && !exit_status_) {
    const std::vector<DebuggedThread> threads = parts_.driver.threads();
    if (threads.empty()) exit_status_ = 1;
    if (!threads.empty())
      stops_.push_front({.pid = threads[0].pid, .tid = threads[0].tid, .failure = failure_});
  }
  failure_.clear();
  return !halts.empty();
}

std::optional<Stopped> Runner::take_stop() {
  if (stops_.empty()) return std::nullopt;
  Stopped stopped = std::move(stops_.front());
  stops_.pop_front();
  return stopped;
}

bool Runner::drop_halts() {
  const std::vector<Halt> halts = parts_.driver.take_halts();
  const auto exit = std::ranges::find(halts, 0, &Halt::tid);
  if (exit != halts.end()) exit_status_ = exit->exit_status;
  return exit != halts.end();
}

void Runner::drop_stops_of(int pid) {
  std::erase_if(stops_, [&](const Stopped& each) { return each.pid == pid; });
}

void Runner::notify_halted(int tid) {
  try {
    parts_.driver.select_thread(tid);
    parts_.session.on_event({Kind::kHalted}, {});
  } catch (const Error& error) {
    log::failure("end a step", error);
  }
  failure_.clear();
}

void Runner::settle(int tid) {
  if (stepping_.tid != 0 && stepping_.tid != tid) notify_halted(stepping_.pid);
  stepping_ = {};
  notify_halted(tid);
}

void Runner::explain_breakpoints() {
  if (!std::exchange(must_explain_, false) || !breakpoints_.has_unbound_native()) return;
  interrupter_.stop_at(Interrupter::Clock::time_point::max());
  try {
    parts_.with_context([&](Context& context) { breakpoints_.explain_unbound(context); });
  } catch (const Error& error) {
    log::failure("explain the breakpoints", error);
  }
}

void Runner::detach() {
  // A process reports a waiting SIGSTOP before it runs, but other stops may come first.
  constexpr int kMostTries = 1000;
  const auto has_signalled_thread = [&] {
    return std::ranges::any_of(parts_.driver.threads(), [&](const DebuggedThread& each) {
      return interrupter_.signalled().contains(each.pid);
    });
  };
  for (int tries = 0; tries < kMostTries && !exit_status_ && has_signalled_thread(); ++tries) {
    parts_.driver.resume(false);
    collect_stops();
  }
  if (exit_status_) return;
  settle(parts_.driver.threads().at(0).tid);
  parts_.driver.detach();
}

}  // namespace pyext::dap
