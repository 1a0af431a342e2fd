#include "apps/run/tracer.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>

#include "platform/linux/procfs.h"
#include "platform/linux/ptrace_rights.h"
#include "platform/linux/tracee.h"

namespace pyext::run {
namespace {

constexpr long kFollow = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                         PTRACE_O_TRACEEXIT | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;
// A tracer that asked for WCONTINUED would take that event away from a process's real parent.
constexpr int kTracerWait = WEXITED | WSTOPPED | WNOHANG | __WALL;

bool takes_default_action(int tid, int signal) {
  return !procfs::has_signal(tid, "SigCgt", signal) && !procfs::has_signal(tid, "SigIgn", signal);
}

// Without WNOWAIT, a signal that a thread has stopped at would be lost if pyext died now.
std::optional<siginfo_t> peek_event(idtype_t kind, int id) {
  const auto event = wait_for_event(kind, id, kTracerWait | WNOWAIT);
  return event && event->si_pid != 0 ? event : std::nullopt;
}

bool is_init(int pid) {
  return procfs::innermost_id(pid, pid) == 1;
}

}  // namespace

Tracer::Tracer(Reporter& reporter, Listener& listener, bool needs_fault_stops)
    : reporter_(reporter), listener_(listener) {
  if (!needs_fault_stops && is_gvisor()) suspects_.emplace();
}

bool Tracer::seize(int tid) {
  if (::ptrace(PTRACE_SEIZE, tid, 0, kFollow) != 0) return false;
  const int pid = procfs::process_of(tid);
  family_.add_root(pid);
  if (tid == pid && !suspects_ && leak_checks_.on_program(pid))
    ::ptrace(PTRACE_INTERRUPT, tid, 0, 0);
  return true;
}

bool Tracer::handle_event() {
  const auto event = peek_event(P_ALL, 0);
  if (event) on_event(*event);
  return event.has_value();
}

Clock::time_point Tracer::next_due() const {
  Clock::time_point first = endings_.oom_watch().next_due();
  for (const auto& due :
       {reporter_.counts_due(), family_.next_due(), reserve_.next_due(), parking_.next_due()})
    first = std::min(first, due.value_or(first));
  return first;
}

void Tracer::run_due() {
  reserve_.run_due();
  if (const auto due = parking_.next_due(); due && Clock::now() >= *due) end_parking();
  // A sample must not replace the one that a waiting death is to be compared with.
  if (!peek_event(P_ALL, 0)) {
    family_.run_due();
    endings_.oom_watch().run_due();
  }
  if (const auto due = reporter_.counts_due(); due && Clock::now() >= *due)
    reporter_.print_counts();
}

std::vector<int> Tracer::processes() {
  std::vector<int> pids = procfs::process_ids();
  std::erase_if(pids, [](int pid) { return !is_own_tracee(pid); });
  return pids;
}

void Tracer::snapshot(std::string_view why) {
  std::vector<int> pids = processes();
  std::erase_if(pids, [&](int pid) { return ending_.contains(pid); });
  reporter_.snapshot(pids, why);
}

void Tracer::finish() {
  if (!peek_event(P_ALL, 0)) return;
  for (const int pid : processes()) {
    for (const int tid : procfs::thread_ids(pid)) {
      if (const auto event = peek_event(P_PID, tid)) on_event(*event);
    }
  }
}

void Tracer::on_event(siginfo_t event) {
  const int tid = event.si_pid;
  parking_.forget(tid);
  // A ptrace stop ends when the thread is resumed. Any other event must be taken, and a later one
  // may have replaced it by now.
  if (event.si_code != CLD_TRAPPED)
    event = wait_for_event(P_PID, tid, kTracerWait).value_or(siginfo_t{});
  if (event.si_pid != tid || event.si_code == CLD_STOPPED || event.si_code == CLD_CONTINUED) return;
  if (event.si_code == CLD_TRAPPED) {
    on_trap(tid, event.si_status & 0xff, event.si_status >> 8);
    return;
  }
  reporter_.ranks().on_end(tid, event.si_code == CLD_EXITED
                                    ? Death{.tid = tid, .status = event.si_status}
                                    : Death{.tid = tid, .signal = event.si_status});
  forget(tid);
  listener_.on_end(event);
}

void Tracer::forget(int tid) {
  if (tid == parking_.awaited()) end_parking();
  group_threads_.forget(tid);
  leak_checks_.forget(tid);
  ending_.erase(tid);
  vforked_.erase(tid);
  family_.remove(tid);
  endings_.forget(tid);
  reporter_.forget(tid);
  if (suspects_) suspects_->forget(tid);
}

void Tracer::on_trap(int tid, int signal, int event) {
  if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
    ::ptrace(PTRACE_LISTEN, tid, 0, 0);
    listener_.on_group_stop(tid, signal);
    return;
  }
  if (signal == kSystemCallStop) {
    // It takes the place of a stop that the listener may have asked for.
    listener_.on_stop(tid, PTRACE_EVENT_STOP);
    if (!leak_checks_.on_system_call(tid)) return;
    forget(tid);
    listener_.on_release(tid);
    return;
  }
  listener_.on_stop(tid, event);
  if (event == 0) {
    on_signal(tid, signal);
    return;
  }
  if (event == PTRACE_EVENT_STOP && parking_.keep(tid)) return;
  // A rank that starts threads again has recovered, and needs its peers.
  if (event == PTRACE_EVENT_CLONE && parking_.awaited() != 0 &&
      procfs::process_of(tid) == parking_.awaited())
    end_parking();
  if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK) on_fork(tid, event);
  if (event == PTRACE_EVENT_EXEC && !suspects_) leak_checks_.on_program(tid);
  if (event == PTRACE_EVENT_EXIT) on_exit(tid);
  resume(tid, 0);
}

// Nothing unless the signal is known to be a fatal fault or abort.
std::optional<Crash> Tracer::crash_at_signal(int tid, const siginfo_t& info) {
  const int signal = info.si_signo;
  auto crash = crash_from_signal(tid, signal, info.si_code, std::bit_cast<Address>(info.si_addr));
  if (signal == SIGTRAP) crash = Crash{tid, signal};
  if (crash && suspects_) suspects_->on_signal(*crash);
  if (!crash || suspects_ || !takes_default_action(tid, signal)) return std::nullopt;
  // A container's first process ignores a signal that is only sent. abort() goes on to fault.
  const bool is_only_sent = info.si_code <= 0 && (signal != SIGABRT || info.si_code != SI_TKILL);
  return is_only_sent && is_init(procfs::process_of(tid)) ? std::nullopt : crash;
}

void Tracer::on_signal(int tid, int signal) {
  siginfo_t info{};
  const bool is_known = ::ptrace(PTRACE_GETSIGINFO, tid, 0, &info) == 0;
  if (is_known && (reporter_.keep_exception(tid, info) || !listener_.on_signal(tid, info))) {
    resume(tid, 0);
    return;
  }
  if (is_known) endings_.on_signal(tid, info);
  const auto crash = is_known ? crash_at_signal(tid, info) : std::nullopt;
  if (!crash) {
    resume(tid, signal);
    return;
  }
  const int pid = procfs::process_of(tid);
  if (report_once(pid, *crash) && listener_.on_crash(pid, *crash)) return;
  // The kernel does not force a fault on a traced process that is pid 1 in its container, so that
  // would repeat for ever.
  ::ptrace(is_init(pid) ? PTRACE_DETACH : PTRACE_CONT, tid, 0, long{signal});
}

void Tracer::on_fork(int tid, int event) {
  const int child = event_message(tid);
  family_.add_child(procfs::process_of(tid), child);
  if (event == PTRACE_EVENT_FORK) leak_checks_.on_fork(tid, child);
  if (event == PTRACE_EVENT_VFORK && family_.parent_of(child) != 0) vforked_.insert(child);
}

// The other threads of the process are on the way to their exits, and are not resumed meanwhile. So
// the process keeps its memory and its descriptors, and its peers cannot notice its end yet.
void Tracer::on_exit(int tid) {
  const int status = event_message(tid);
  if (status == SIGKILL) reserve_.release();
  if (status == 0 && !ends_its_process(tid)) {
    on_thread_exit(tid);
    return;
  }
  const int pid = procfs::process_of(tid);
  if (const auto crash = suspects_ ? suspects_->on_exit(pid, status) : std::nullopt)
    report_once(pid, *crash);
  if (pid == 0 || ending_.contains(pid)) return;
  const auto death = death_at_exit(pid, tid, status);
  if (!death) return;
  ending_.insert(pid);
  // Until its exec, the child of a vfork() has only its parent's memory to show.
  if (vforked_.contains(pid) && procfs::is_forked(pid)) return;
  const auto ending = endings_.assess(pid, *death);
  if (ending && reporter_.death(*ending, tracees())) listener_.on_death(pid);
}

void Tracer::on_thread_exit(int tid) {
  RankFailures& ranks = reporter_.ranks();
  if (family_.size() < 2 && !ranks.has_sibling_tasks()) return;
  if (!group_threads_.is_one(tid, reporter_.reader())) return;
  const int pid = procfs::process_of(tid);
  if (pid != 0 && !endings_.is_obeying(pid)) parking_.begin(pid, ranks.on_leave(pid, tracees()));
}

void Tracer::end_parking() {
  for (const int tid : parking_.end()) resume(tid, 0);
}

Tracees Tracer::tracees() const {
  return [this] {
    std::vector<int> pids = family_.pids();
    std::erase_if(pids, [&](int pid) { return ending_.contains(pid); });
    return pids;
  };
}

// Nothing if only the thread ends.
std::optional<Death> Tracer::death_at_exit(int pid, int tid, int status) const {
  if (WIFSIGNALED(status)) return Death{.tid = pid, .signal = WTERMSIG(status)};
  // gVisor does not show a thread's system call.
  const auto thread = suspects_ || ends_its_process(tid) ? tid : exiting_thread(pid);
  if (!thread) return std::nullopt;
  return Death{.tid = *thread, .status = WEXITSTATUS(status)};
}

bool Tracer::report_once(int pid, const Crash& crash) {
  if (pid == 0 || !ending_.insert(pid).second) return false;
  reporter_.crash(pid, crash, tracees());
  return true;
}

}  // namespace pyext::run
