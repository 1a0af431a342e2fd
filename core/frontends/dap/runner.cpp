#include "frontends/dap/runner.h"

#include "support/log.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

using Kind = control::Event::Kind;
using TimePoint = Interrupter::Clock::time_point;

// After the last library, the time until unbound breakpoints are explained.
constexpr std::chrono::seconds kQuietLoader{2};
// How long a step in a worker goes on while another process waits at a breakpoint.
constexpr std::chrono::seconds kLongestHold{2};

}  // namespace

const control::Evaluated* Stopped::evaluation() const {
  for (const control::StopReason& reason : reasons) {
    if (const auto* result = std::get_if<control::Evaluated>(&reason)) return result;
  }
  return nullptr;
}

Runner::Runner(Services& services, Breakpoints& breakpoints, Threads& threads)
    : services_(services),
      breakpoints_(breakpoints),
      threads_(threads),
      interrupter_(services.link) {
  services_.session.set_observer(this);
}

Runner::~Runner() {
  services_.session.set_observer(nullptr);
}

bool Runner::wants(const control::Event& event) {
  return event.kind != Kind::kStopped && event.kind != Kind::kShown;
}

void Runner::on_action(const control::Event& event, const control::Action& action,
                       control::Processes::Member& process) {
  Debugger& debugger = process.host.debugger();
  // Those at the exit name breakpoints by numbers that the editor does not show.
  if (event.kind != Kind::kExited) services_.print(action.notices);
  if (action.stops()) reasons_[debugger.selected_thread()] = action.reasons;

  const bool has_loaded = event.kind == Kind::kLoader;
  breakpoints_.announce_bound(process.controller, has_loaded);
  if (has_loaded && breakpoints_.has_unbound_native()) {
    must_explain_ = true;
    quiet_at_ = Interrupter::Clock::now() + kQuietLoader;
    if (is_resuming_) interrupter_.stop_at(next_look());
  }

  const bool has_ended = event.kind == Kind::kGone || event.kind == Kind::kExited;
  if (!has_ended && event.kind != Kind::kForked && event.kind != Kind::kExec) return;
  const DebuggedProcess selected = debugger.selected_process();
  if (has_ended) {
    interrupter_.release(threads_.on_worker_ended(selected.number));
  } else if (const auto origin = debugger.origin(); origin && selected.is_child) {
    threads_.on_worker_started(selected.number, origin->pid);
  }
}

void Runner::on_failure(const Error& error) {
  failure_ = error.what();
}

void Runner::set_stepping(int tid) {
  stepping_ = {tid == 0 ? 0 : threads_.process_of(tid), tid};
  // The other threads of this process will run, so their stops are over.
  std::erase_if(stops_, [&](const Stopped& each) { return each.pid == stepping_.pid; });
  holds_until_ = stops_.empty() ? TimePoint::max() : Interrupter::Clock::now() + kLongestHold;
}

// At the start of a step in a worker, only that worker runs.
std::vector<int> Runner::running_processes() const {
  std::vector<int> pids{threads_.first_process()};
  if (stepping_.pid != 0 && stepping_.pid != pids[0]) pids.push_back(stepping_.pid);
  return pids;
}

TimePoint Runner::next_look() const {
  return std::min({deadline_, holds_until_, must_explain_ ? quiet_at_ : TimePoint::max()});
}

void Runner::run_until(TimePoint deadline, const Interrupter::Triage& triage) {
  try {
    if (stepping_.tid != 0) services_.driver.select_thread(stepping_.tid);
  } catch (const Error& error) {
    log::failure("go on with a step", error);  // The thread has ended.
    stepping_ = {};
  }
  std::vector<int> held;
  held.reserve(stops_.size());
  for (const Stopped& each : stops_) held.push_back(each.pid);
  try {
    interrupter_.listen_during([&] { services_.driver.resume(stepping_.tid != 0, held); },
                               running_processes(), triage, deadline);
  } catch (const Error& error) {
    on_failure(error);
  }
}

void Runner::resume(const Interrupter::Triage& triage, TimePoint deadline) {
  if (stepping_.tid == 0 && !stops_.empty()) return;  // The thread of a step has ended.
  deadline_ = deadline;
  is_resuming_ = true;
  run_until(next_look(), triage);
  is_resuming_ = false;
  collect_stops();
}

std::optional<Stopped> Runner::resume_evaluation(const Interrupter::Triage& triage,
                                                 TimePoint deadline) {
  is_evaluating_ = true;
  run_until(deadline, triage);
  std::deque<Stopped> earlier = std::exchange(stops_, {});
  collect_stops();
  is_evaluating_ = false;
  for (const Stopped& each : std::exchange(stops_, std::move(earlier))) {
    if (each.evaluation() || each.is_fault()) return each;
  }
  return std::nullopt;
}

std::string Runner::execute(const std::string& command, const Interrupter::Triage& triage) {
  std::string text;
  interrupter_.listen_during([&] { text = services_.driver.execute(command); }, running_processes(),
                             triage);
  return text;
}

// Keeps only what is for the user.
Stopped Runner::weigh(const Halt& halt) {
  Stopped stopped{halt.pid, halt.tid, halt.signal};
  if (halt.signal == "SIGSTOP") stopped.signal.clear();  // See interrupter.h.
  if (auto own = reasons_.extract(halt.tid)) stopped.reasons = std::move(own.mapped());
  // A hidden breakpoint that is gone by now looks like the program's own.
  if (halt.signal == "SIGTRAP" && !stopped.reasons.empty()) stopped.signal.clear();
  for (const int number : is_evaluating_ ? std::vector<int>() : halt.breakpoints) {
    services_.driver.select_thread(halt.tid);
    if (breakpoints_.on_native_hit(number)) stopped.native_breakpoints.push_back(number);
  }
  return stopped;
}

bool Runner::collect_stops() {
  const std::vector<Halt> halts = services_.driver.take_halts();
  for (const Halt& halt : halts) {
    if (halt.tid == 0) {
      exit_status_ = halt.exit_status;
      continue;
    }
    Stopped stopped = weigh(halt);
    if (&halt == &halts.back()) stopped.failure = std::exchange(failure_, "");
    if (stopped.is_fault() || !stopped.reasons.empty() || !stopped.native_breakpoints.empty())
      stops_.push_front(std::move(stopped));
  }
  reasons_.clear();
  if (!failure_.empty() && !exit_status_) {
    const std::vector<DebuggedThread> threads = services_.driver.threads();
    if (threads.empty()) exit_status_ = 1;
    if (!threads.empty())
      stops_.push_front({.pid = threads[0].pid, .tid = threads[0].tid, .failure = failure_});
  }
  failure_.clear();
  return !halts.empty();
}

// Workers run the same code, and so reach the same breakpoints. A step stays with its own worker,
// unless it may be waiting for a process that is held.
std::optional<Stopped> Runner::take_stop() {
  if (stops_.empty()) return std::nullopt;
  const TimePoint now = Interrupter::Clock::now();
  auto found = std::ranges::find(stops_, stepping_.pid, &Stopped::pid);
  if (found == stops_.end()) found = std::ranges::find_if(stops_, &Stopped::is_fault);
  if (found == stops_.end()) {
    const bool is_in_worker = stepping_.pid != 0 && stepping_.pid != threads_.first_process();
    if (holds_until_ == TimePoint::max() && is_in_worker) holds_until_ = now + kLongestHold;
    if (stepping_.pid != 0 && holds_until_ != TimePoint::max() && now < holds_until_)
      return std::nullopt;
    found = stops_.begin();
  }
  Stopped stopped = std::move(*found);
  stops_.erase(found);
  return stopped;
}

void Runner::drop_halts() {
  for (const Halt& halt : services_.driver.take_halts()) {
    if (halt.tid == 0) exit_status_ = halt.exit_status;
  }
}

void Runner::notify_halted(int tid) {
  try {
    services_.driver.select_thread(tid);
    services_.session.on_event({Kind::kHalted}, {});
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
  try {
    services_.with_context([&](Context& context) { breakpoints_.explain_unbound(context); });
  } catch (const Error& error) {
    log::failure("explain the breakpoints", error);
  }
}

void Runner::detach() try {
  // A process reports a SIGSTOP before it runs, but other stops may come first.
  constexpr int kMostTries = 100;
  const auto has_stop_to_come = [](const DebuggedThread& each) {
    return each.tid == each.pid && Interrupter::has_stop_to_come(each.pid);
  };
  stops_.clear();
  for (int tries = 0; tries < kMostTries && !exit_status_ &&
                      std::ranges::any_of(services_.driver.threads(), has_stop_to_come);
       ++tries) {
    interrupter_.listen_during([&] { services_.driver.resume(false, {}); },
                               {threads_.first_process()}, {},
                               Interrupter::Clock::now() + std::chrono::milliseconds(200));
    drop_halts();
  }
  if (!exit_status_) settle(services_.driver.threads().at(0).tid);
  services_.driver.detach();
  interrupter_.release_all();
} catch (const std::exception& error) {
  log::failure("detach", error);  // The debugger tries again as it quits.
  interrupter_.release_all();
}

}  // namespace pyext::dap
