#include "apps/run/supervisor.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <future>
#include <set>

#include "apps/run/hand_over.h"
#include "apps/run/inherited_descriptors.h"
#include "apps/run/job.h"
#include "apps/run/job_control.h"
#include "apps/run/launcher.h"
#include "apps/run/suspects.h"
#include "apps/setup/launch.h"
#include "packs/cuda/gpu_dump.h"
#include "platform/linux/pause.h"
#include "platform/linux/procfs.h"
#include "platform/linux/ptrace_rights.h"
#include "platform/linux/tracee.h"
#include "support/environment.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::run {
namespace {

constexpr long kFollow = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
// Events and signals take turns, so that a flood of one cannot hold up the other.
constexpr int kMostPerTurn = 64;

bool takes_default_action(int tid, int signal) {
  return !procfs::has_signal(tid, "SigCgt", signal) && !procfs::has_signal(tid, "SigIgn", signal);
}

std::vector<int> traced_processes() {
  std::vector<int> pids = procfs::process_ids();
  std::erase_if(
      pids, [](int pid) { return procfs::number(pid, pid, "TracerPid") != ::syscall(SYS_gettid); });
  return pids;
}

class Supervisor {
 public:
  Supervisor(const Options& options, Job& job, ReportFile* file)
      : options_(options),
        job_(job),
        control_(job.pid(), !options.debugger),
        reporter_(options.report, output_, file) {
    if (options.timeout) {
      deadline_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                     std::chrono::duration<double>(*options.timeout));
    }
  }

  [[noreturn]] void run() {
    // The debugger will need the standard streams.
    if (!options_.debugger) output_.close_if_shared_with_output();
    close_inherited_descriptors(options_.debugger.has_value());
    warn_of_slurm_signals();
    // When a tracer thread ends, the kernel lets go of all that it holds, and loses no signal.
    std::async(std::launch::async, [this] { trace(); }).get();
    reporter_.finish();
    while (!end_ && !handed_) step();
    control_.finish();
    output_.finish();
    if (end_) end_like(*end_);
    become_debugger(options_.debugger.value_or(DebuggerKind::kGdb), handed_->pid, handed_->crash,
                    handed_->pc);
  }

 private:
  struct Handed {
    int pid;
    Crash crash;
    Address pc;
  };

  void warn_of_slurm_signals() {
    const bool in_slurm =
        !environment("SLURM_JOB_ID").empty() || !environment("SLURM_JOBID").empty();
    if (!in_slurm || options_.pass_signals || !own_task().first_on_host) return;
    output_.say(
        "Slurm can warn of preemption with SIGUSR1 or SIGUSR2, which pyext takes for itself. Add "
        "--pass-signals if the job needs them.");
  }

  void trace() {
    if (!options_.debugger && is_gvisor()) suspects_.emplace();
    tracing_ =
        procfs::why_unusable().empty() &&
        ::ptrace(PTRACE_SEIZE, job_.pid(), 0, kFollow | (suspects_ ? PTRACE_O_TRACEEXIT : 0)) == 0;
    if (!tracing_)
      output_.say("the command runs, but no crash will be reported: " +
                  why_children_cannot_be_traced());
    job_.start();
    while (tracing_ && !end_) step();
    if (tracing_) report_waiting_crashes();
  }

  // A tracer that asked for WCONTINUED would take that event away from a process's real parent.
  int wait_options() const {
    return WEXITED | WSTOPPED | WNOHANG | __WALL | (tracing_ ? 0 : WCONTINUED);
  }

  // Without WNOWAIT, a signal that the job has stopped at would be lost if pyext died now.
  std::optional<siginfo_t> peek_event(idtype_t kind, int id) const {
    const auto event = wait_for_event(kind, id, wait_options() | WNOWAIT);
    return event && event->si_pid != 0 ? event : std::nullopt;
  }

  // Other processes may have crashed while the first one was ending.
  void report_waiting_crashes() {
    if (!peek_event(P_ALL, 0)) return;
    for (const int pid : traced_processes()) {
      for (const int tid : procfs::thread_ids(pid)) {
        if (const auto event = peek_event(P_PID, tid)) on_event(*event);
      }
    }
  }

  void step() {
    const bool was_tracing = tracing_;
    const auto is_over = [&] { return end_ || tracing_ != was_tracing; };
    int events = 0;
    for (; events < kMostPerTurn && !is_over(); ++events) {
      const auto event = peek_event(P_ALL, 0);
      if (!event) break;
      on_event(*event);
    }
    for (int signals = 0; signals < kMostPerTurn && !is_over(); ++signals) {
      const auto signal = take_any_signal(events + signals == 0 ? next_due() : Clock::now());
      if (!signal) break;
      on_own_signal(*signal);
    }
    if (!is_over()) run_due();
  }

  Clock::time_point next_due() const {
    Clock::time_point first = Clock::now() + std::chrono::hours(1);
    for (const auto& due : {deadline_, control_.next_due(), reporter_.counts_due()})
      first = std::min(first, due.value_or(first));
    return first;
  }

  void run_due() {
    control_.run_due(tracing_);
    const auto has_passed = [](const auto& due) { return due && Clock::now() >= *due; };
    if (has_passed(reporter_.counts_due())) reporter_.print_counts();
    if (has_passed(deadline_)) {
      deadline_.reset();
      report_now(fmt::format("the command has run for {} seconds. It runs on.",
                             options_.timeout.value_or(0)));
    }
  }

  void on_own_signal(const siginfo_t& info) {
    const int signal = info.si_signo;
    if (signal == SIGCHLD && !was_sent(info)) return;
    const bool is_request = !options_.pass_signals && (signal == SIGUSR1 || signal == SIGUSR2);
    // The job's handler may end it as soon as the signal is passed on, so look for that first.
    const std::optional<int> handler = is_request ? process_with_handler(signal) : std::nullopt;
    control_.on_own_signal(info, is_request);
    if (!is_request) return;
    if (signal == SIGUSR1) {
      report_now("the stacks, as SIGUSR1 asked.");
    } else if (std::exchange(tracing_, false)) {
      output_.say(
          fmt::format("letting go of process {} and its children. It runs on.", job_.pid()));
    }
    if (!handler) return;
    output_.say(fmt::format(
        "process {0} has a handler for {1}, but pyext does not pass on a {1} that is sent to it. "
        "Add --pass-signals if the job needs it.",
        *handler, signal == SIGUSR1 ? "SIGUSR1" : "SIGUSR2"));
  }

  std::optional<int> process_with_handler(int signal) const {
    for (const int pid : procfs::with_descendants({job_.pid()})) {
      if (procfs::has_signal(pid, "SigCgt", signal)) return pid;
    }
    return std::nullopt;
  }

  void report_now(const std::string& why) {
    if (!tracing_) {
      output_.say(
          fmt::format("it no longer holds the job. Use `pyext dump --children {}`.", job_.pid()));
      return;
    }
    std::vector<int> pids = traced_processes();
    // One that has crashed is in the report already.
    std::erase_if(pids, [&](int pid) { return reported_.contains(pid); });
    reporter_.snapshot(pids, why);
  }

  void on_event(siginfo_t event) {
    const int tid = event.si_pid;
    // A ptrace stop ends when the thread is resumed. Any other event must be taken, and a later one
    // may have replaced it by now.
    if (event.si_code != CLD_TRAPPED)
      event = wait_for_event(P_PID, tid, wait_options()).value_or(siginfo_t{});
    if (event.si_pid != tid) return;
    const bool of_untraced_job = tid == job_.pid() && !tracing_;
    if (event.si_code == CLD_TRAPPED) {
      on_trap(tid, event.si_status & 0xff, event.si_status >> 8);
    } else if (event.si_code == CLD_STOPPED) {
      if (of_untraced_job) control_.on_job_stopped(event.si_status, false);
    } else if (event.si_code == CLD_CONTINUED) {
      if (of_untraced_job) control_.on_job_continued();
    } else {
      reported_.erase(tid);
      if (suspects_) suspects_->forget(tid);
      if (tid == job_.pid()) end_ = event;
    }
  }

  void on_trap(int tid, int signal, int kind) {
    const auto is_of_job = [&] { return procfs::process_of(tid) == job_.pid(); };
    if (kind == PTRACE_EVENT_STOP && signal != SIGTRAP) {
      ::ptrace(PTRACE_LISTEN, tid, 0, 0);  // It stays stopped until SIGCONT.
      if (!control_.job_is_stopped() && is_of_job()) control_.on_job_stopped(signal, true);
      return;
    }
    if (control_.job_is_stopped() && is_of_job()) control_.on_job_continued();
    if (kind != 0) control_.on_tracee_event();
    if (const auto crash =
            suspects_ && kind == PTRACE_EVENT_EXIT ? suspects_->on_exit(tid) : std::nullopt)
      report_once(procfs::process_of(tid), *crash);
    const bool deliver = kind == 0 && on_signal(tid, signal);
    if (handed_) return;
    // The kernel does not force a fault on a traced process that is pid 1 in its container, so that
    // would repeat for ever.
    const bool must_let_go = deliver && std::exchange(is_dying_init_, false);
    ::ptrace(must_let_go ? PTRACE_DETACH : PTRACE_CONT, tid, 0, long{deliver ? signal : 0});
  }

  // Returns whether the thread is to get the signal.
  bool on_signal(int tid, int signal) {
    siginfo_t info{};
    if (::ptrace(PTRACE_GETSIGINFO, tid, 0, &info) != 0) return true;
    if (!control_.on_tracee_signal(tid, info)) return false;
    auto crash = crash_from_signal(tid, signal, info.si_code, std::bit_cast<Address>(info.si_addr));
    if (signal == SIGTRAP) crash = Crash{tid, signal};
    if (crash && suspects_) suspects_->on_signal(*crash);
    if (!crash || suspects_ || !takes_default_action(tid, signal)) return true;
    const int pid = procfs::process_of(tid);
    if (procfs::innermost_id(pid, pid) == 1) {
      // Such a process ignores a signal that is only sent. abort() goes on to fault.
      if (info.si_code <= 0 && (signal != SIGABRT || info.si_code != SI_TKILL)) return true;
      is_dying_init_ = true;
    }
    if (report_once(pid, *crash) && options_.debugger && !end_) hand_over(pid, *crash);
    return true;
  }

  bool report_once(int pid, const Crash& crash) {
    if (pid == 0 || !reported_.insert(pid).second) return false;
    reporter_.crash(pid, crash);
    return true;
  }

  void hand_over(int pid, const Crash& crash) {
    const int tid = crash.tid;
    Address pc;
    with_tracee_paused(pid, [&](const PausedThreads& threads) {
      if (threads.contains(tid)) pc = threads.at(tid).value_or(Registers()).pc();
      // Other threads may be at the same fault, which they will meet again when they go on.
      for (const auto& [other, registers] : threads) {
        siginfo_t its{};
        if (other != tid && ::ptrace(PTRACE_GETSIGINFO, other, 0, &its) == 0 &&
            crash_from_signal(other, its.si_signo, its.si_code, {}))
          ::ptrace(PTRACE_DETACH, other, 0, long{SIGSTOP});
      }
    });
    // The debugger takes pyext's place, but lldb attaches from a child of its own, and an orphan
    // is nobody's descendant.
    const bool is_own_child = pid == job_.pid() && options_.debugger != DebuggerKind::kLldb;
    if (!is_own_child && needs_tracees_consent() && !obtain_consent_to_attach(tid))
      output_.say("Yama may not let the debugger attach. If so, use --debug=gdb, or sudo.");
    ::ptrace(PTRACE_DETACH, tid, 0, long{SIGSTOP});
    // Until the stop has begun, a thread that is let go could run into a fault and kill the
    // process.
    wait_until_stopped(pid, {tid});
    handed_ = {pid, crash, pc};
    tracing_ = false;
  }

  const Options& options_;
  Job& job_;
  JobControl control_;
  ErrorOutput output_;
  log::Redirect log_{[this](const std::string& lines) { output_.write(lines); }};
  Reporter reporter_;
  bool tracing_ = false;
  std::optional<Clock::time_point> deadline_;
  std::set<int> reported_;            // the processes that are dying of a crash
  std::optional<Suspects> suspects_;  // only if a signal does not show whether it will be fatal
  bool is_dying_init_ = false;        // whether the signal at hand ends a container's first process
  std::optional<siginfo_t> end_;
  std::optional<Handed> handed_;
};

}  // namespace

void supervise(const Options& options) {
  reserve_standard_streams();
  if (options.debugger) debugger_command(*options.debugger, {});  // which throws if there is none
  if (options.report.cuda_core) cuda::ask_for_cuda_cores();
  std::optional<ReportFile> file;
  if (!options.report.path.empty()) file.emplace(options.report.path);
  Job job(options.command);
  const InterruptScope never([] { return false; });
  Supervisor(options, job, file ? &*file : nullptr).run();
}

}  // namespace pyext::run
