#include "apps/run/supervisor.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>

#include "apps/run/hand_over.h"
#include "apps/run/inherited_descriptors.h"
#include "apps/run/job.h"
#include "apps/run/job_control.h"
#include "apps/run/launcher.h"
#include "apps/run/tracer.h"
#include "apps/run/uncaught_exception.h"
#include "apps/save/destination.h"
#include "apps/setup/launch.h"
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

// Events and signals take turns, so that a flood of one cannot hold up the other.
constexpr int kMostPerTurn = 64;

class Supervisor final : Tracer::Listener {
 public:
  Supervisor(const Options& options, Job& job, ReportFile* file)
      : options_(options),
        job_(job),
        control_(job.pid(), !options.debugger),
        reporter_(options.report, output_, file),
        tracer_(reporter_, *this, options.debugger.has_value()) {
    if (options.timeout) {
      deadline_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                     std::chrono::duration<double>(*options.timeout));
    }
  }

  [[noreturn]] void run(const std::vector<std::string>& notices) {
    // The debugger will need the standard streams.
    if (!options_.debugger) output_.close_if_shared_with_output();
    close_inherited_descriptors(options_.debugger.has_value());
    warn_of_slurm_signals();
    for (const std::string& line : notices) output_.say(line);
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
    tracing_ = procfs::why_unusable().empty() && tracer_.seize(job_.pid());
    if (!tracing_)
      output_.say("the command runs, but no crash will be reported: " +
                  why_children_cannot_be_traced());
    job_.start();
    while (tracing_ && !end_) step();
    if (tracing_) tracer_.finish();
  }

  // Returns false if no event was waiting.
  bool handle_untraced_event() {
    const auto event = wait_for_event(P_ALL, 0, WEXITED | WSTOPPED | WCONTINUED | WNOHANG | __WALL);
    if (!event || event->si_pid == 0) return false;
    if (event->si_pid != job_.pid()) return true;
    if (event->si_code == CLD_STOPPED) {
      control_.on_job_stopped(event->si_status, false);
    } else if (event->si_code == CLD_CONTINUED) {
      control_.on_job_continued();
    } else if (event->si_code != CLD_TRAPPED) {
      end_ = event;
    }
    return true;
  }

  void step() {
    const bool was_tracing = tracing_;
    const auto is_over = [&] { return end_ || tracing_ != was_tracing; };
    int events = 0;
    for (; events < kMostPerTurn && !is_over(); ++events) {
      if (!(tracing_ ? tracer_.handle_event() : handle_untraced_event())) break;
    }
    for (int signals = 0; signals < kMostPerTurn && !is_over(); ++signals) {
      const auto signal = take_any_signal(events + signals == 0 ? next_due() : Clock::now());
      if (!signal) break;
      on_own_signal(*signal);
    }
    if (!is_over()) run_due();
  }

  Clock::time_point next_due() const {
    Clock::time_point first = tracer_.next_due();
    for (const auto& due : {deadline_, control_.next_due()})
      first = std::min(first, due.value_or(first));
    return first;
  }

  void run_due() {
    control_.run_due(tracing_);
    tracer_.run_due();
    if (deadline_ && Clock::now() >= *deadline_) {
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
    tracer_.on_own_signal(info);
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
    tracer_.snapshot(why);
  }

  bool is_of_job(int tid) const { return procfs::process_of(tid) == job_.pid(); }

  void on_group_stop(int tid, int signal) override {
    if (!control_.job_is_stopped() && is_of_job(tid)) control_.on_job_stopped(signal, true);
  }

  void on_stop(int tid, int event) override {
    if (control_.job_is_stopped() && is_of_job(tid)) control_.on_job_continued();
    if (event != 0 && event != PTRACE_EVENT_EXIT) control_.on_tracee_event();
  }

  bool on_signal(int tid, const siginfo_t& info) override {
    return control_.on_tracee_signal(tid, info);
  }

  bool on_crash(int pid, const Crash& crash) override {
    if (!options_.debugger || end_) return false;
    hand_over(pid, crash);
    return true;
  }

  void on_end(const siginfo_t& end) override {
    if (end.si_pid == job_.pid()) end_ = end;
  }

  void hand_over(int pid, const Crash& crash) {
    const int tid = crash.tid;
    Address pc;
    with_ending_tracee_paused(pid, [&](const PausedThreads& threads) {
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
  Tracer tracer_;
  bool tracing_ = false;
  std::optional<Clock::time_point> deadline_;
  std::optional<siginfo_t> end_;
  std::optional<Handed> handed_;
};

}  // namespace

void supervise(Options options) {
  reserve_standard_streams();
  if (options.debugger) debugger_command(*options.debugger, {});  // which throws if there is none
  GpuOptions& gpu = options.report.gpu;
  gpu.job = options.command;
  const std::vector<std::string> notices = prepare_gpu_dumps(gpu);
  if (options.report.locals_length || watches_for_cuda_errors(gpu)) ask_for_uncaught_exceptions();
  std::optional<ReportFile> file;
  if (!options.report.path.empty()) file.emplace(options.report.path, options.report.hang_seconds);
  if (!options.report.save.path.empty()) save::prepare_folder(options.report.save.path);
  Job job(options.command);
  const InterruptScope never([] { return false; });
  Supervisor(options, job, file ? &*file : nullptr).run(notices);
}

}  // namespace pyext::run
