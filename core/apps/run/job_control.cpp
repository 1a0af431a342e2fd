#include "apps/run/job_control.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "apps/run/helper_process.h"
#include "platform/linux/procfs.h"
#include "support/text.h"

namespace pyext::run {
namespace {

// The job's other processes need their tracer in order to stop, so pyext stops a moment later.
constexpr auto kStopDelay = std::chrono::milliseconds(20);
constexpr int kMostStopPostponements = 25;
constexpr auto kWakerPeriod = std::chrono::milliseconds(100);

// What the terminal sends to a background group that uses it.
bool is_terminal_demand(int signal) {
  return signal == SIGTTIN || signal == SIGTTOU;
}

// A traced job cannot run while pyext is stopped. The waker is a helper process that continues
// pyext if somebody continues or kills the job alone.
int start_waker(int job) {
  const int pyext = ::getpid();
  const long waiting_thread = ::syscall(SYS_gettid);
  return start_helper("job-waker", {}, [=] {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (::getppid() == pyext) {
      std::this_thread::sleep_for(kWakerPeriod);
      const bool stopped = std::ranges::any_of(procfs::thread_ids(job), [&](int tid) {
        return contains("tT", procfs::status(job, tid, "State").value_or("X"));
      });
      // A thread that was killed stops once more for its tracer.
      const auto is_due = [&](int signal) { return procfs::has_signal(job, "ShdPnd", signal); };
      if (stopped && !is_due(SIGCONT) && !is_due(SIGKILL)) continue;
      // A signal to one thread cannot merge with a SIGCONT that the caller sends to the process.
      ::syscall(SYS_tgkill, pyext, waiting_thread, SIGCONT);
    }
  });
}

}  // namespace

JobControl::JobControl(int job, bool may_separate_group)
    : job_(job),
      witnesses_(job),
      group_(job, witnesses_, may_separate_group),
      forwarder_(job, witnesses_, group_) {}

void JobControl::on_own_signal(const siginfo_t& info, bool takes) {
  const int signal = info.si_signo;
  if (was_sent(info) && (info.si_pid == ::getpid() || info.si_pid == waker_)) return;
  if (signal == SIGXCPU && !was_sent(info)) return;  // That is about pyext's own processor time.
  if (is_terminal_demand(signal) && !was_sent(info) && group_.give_terminal_to_pyext_group()) {
    // Another command of the pipeline needs the terminal, and has been stopped for it.
    witnesses_.take(signal);
    group_.signal_pyext_group(SIGCONT);
    return;
  }
  if (signal == SIGCONT) {
    stop_request_ = 0;
    stop_due_.reset();
  } else if (is_terminal_stop(signal)) {
    stop_request_ = signal;
    if (job_is_stopped()) plan_stop();
  }
  forwarder_.add(info, takes);
}

bool JobControl::on_tracee_signal(int tid, const siginfo_t& info) {
  const int signal = info.si_signo;
  const bool from_terminal = info.si_code == SI_KERNEL;
  // Without the signal, the kernel restarts the read or write, which now succeeds.
  if (from_terminal && is_terminal_demand(signal) && group_.contains(tid) &&
      group_.give_terminal_to_job())
    return false;
  const bool stops = is_terminal_stop(signal) || signal == SIGSTOP;
  const bool is_key =
      from_terminal && (signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH);
  if ((!stops && !is_key && !was_sent(info)) || procfs::process_of(tid) != job_) return true;

  const bool from_another = was_sent(info) && info.si_pid != ::getpid();
  if (from_another) forwarder_.job_got(signal);
  if (stops) stopped_from_outside_ = from_another && info.si_pid != job_;
  // The rest of a pipeline gets Ctrl-C too.
  if (is_key && group_.is_separate()) group_.signal_pyext_group(signal);
  return true;
}

void JobControl::on_job_stopped(int signal, bool traced) {
  if (std::exchange(stop_signal_, signal) != 0) return;
  if (!traced) {
    stopped_from_outside_ = signal == SIGSTOP;
    if (is_terminal_demand(signal) && group_.give_terminal_to_job()) {
      stop_signal_ = 0;
      group_.signal_job_group(SIGCONT);
      return;
    }
  }
  // Whoever stops the job alone will continue it alone. Meanwhile pyext serves the job's other
  // processes, and can report. It takes the terminal, so that Ctrl-Z still gives a prompt.
  const bool stopped_alone =
      stopped_from_outside_ || (signal == SIGSTOP && !group_.is_in_foreground());
  if (stopped_alone && stop_request_ == 0) {
    group_.borrow_terminal();
  } else {
    plan_stop();
  }
}

void JobControl::on_job_continued() {
  if (std::exchange(stop_signal_, 0) == 0) return;
  stop_due_.reset();
  group_.restore_terminal();
}

void JobControl::plan_stop() {
  stop_due_ = Clock::now() + kStopDelay;
  stop_postponements_ = 0;
}

std::optional<Clock::time_point> JobControl::next_due() const {
  const auto forward = forwarder_.next_due();
  if (forward && stop_due_) return std::min(*forward, *stop_due_);
  return forward ? forward : stop_due_;
}

void JobControl::run_due(bool tracing) {
  forwarder_.send_due(tracing);
  if (!stop_due_ || Clock::now() < *stop_due_) return;
  if (tracing && ++stop_postponements_ <= kMostStopPostponements && other_process_is_stopping()) {
    stop_due_ = Clock::now() + kStopDelay;
    return;
  }
  stop_due_.reset();
  stop_with_job();
}

bool JobControl::other_process_is_stopping() const {
  const auto has_it_pending = [&](int pid) {
    return pid != job_ && procfs::has_signal(pid, "ShdPnd", stop_signal_);
  };
  if (std::ranges::any_of(procfs::with_descendants({job_}), has_it_pending)) return true;
  siginfo_t event{};
  ::waitid(P_ALL, 0, &event, WSTOPPED | WNOHANG | WNOWAIT | __WALL);
  return event.si_pid != 0;
}

void JobControl::stop_with_job() {
  const int requested = std::exchange(stop_request_, 0);
  const int signal = requested != 0 ? requested : stop_signal_;
  forwarder_.cancel_stops();
  waker_ = start_waker(job_);
  if (!is_pending(SIGCONT)) {
    // The shell waits until every command of the pipeline has stopped.
    if (requested == 0 && signal != SIGSTOP && group_.is_separate() &&
        (is_terminal_demand(signal) || group_.job_has_terminal()))
      group_.signal_pyext_group(signal);
    raise_with_default_action(signal);
    // The kernel does not stop an orphaned group. It would not have stopped the job in there.
    if (signal == SIGTSTP && !is_pending(SIGCONT)) group_.signal_job_group(SIGCONT);
  }
  if (waker_ < 0) return;
  ::kill(waker_, SIGKILL);
  ::waitpid(waker_, nullptr, 0);
}

void JobControl::finish() {
  group_.borrow_terminal();
  witnesses_.dismiss();
}

}  // namespace pyext::run
