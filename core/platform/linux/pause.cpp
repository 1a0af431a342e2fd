#include "platform/linux/pause.h"

#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <future>
#include <thread>
#include <utility>
#include <vector>

#include "platform/linux/procfs.h"
#include "platform/linux/tracee.h"
#include "support/log.h"

namespace pyext {
namespace {

using Clock = std::chrono::steady_clock;

// A thread in uninterruptible sleep does not stop until it wakes.
constexpr auto kStopTimeout = std::chrono::seconds(1);
constexpr auto kReapingInterval = std::chrono::milliseconds(50);

// The kernel restarts a call only if it has moved no bytes. Not every caller goes on with the rest:
// Python's unbuffered files do not.
bool is_blocked_in_transfer(int pid, int tid) {
  constexpr auto kSends =
      std::to_array<int64_t>({SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendfile});
  const auto call = procfs::system_call(pid, tid);
  if (!call) return false;
  const bool wants_all =
      call->number == SYS_recvfrom && (call->arguments[3].value() & MSG_WAITALL) != 0;
  return (wants_all || std::ranges::count(kSends, call->number) > 0) &&
         procfs::status(pid, tid, "State") == "S";
}

class Pause {
 public:
  Pause(int pid, bool seized) : pid_(pid), seized_(seized) {}
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;

  ~Pause() {
    if (seized_) return;
    for (const auto& [tid, signal] : stopped_) ::ptrace(PTRACE_DETACH, tid, 0, long{signal});
  }

  // This comes first, so that it does not lengthen the pause.
  void spare_transfers() {
    for (const int tid : procfs::thread_ids(pid_)) {
      if (is_blocked_in_transfer(pid_, tid)) threads_[tid] = std::nullopt;
    }
  }

  bool stop_all() {
    // A thread that still runs may start others, so list them until no new one turns up.
    for (;;) {
      std::vector<int> seized;
      for (const int tid : procfs::thread_ids(pid_)) {
        if (threads_.contains(tid)) continue;
        if (seized_ ? !procfs::has_exited(pid_, tid) : ::ptrace(PTRACE_SEIZE, tid, 0, 0) == 0) {
          ::ptrace(PTRACE_INTERRUPT, tid, 0, 0);
          threads_[tid] = std::nullopt;
          seized.push_back(tid);
        } else if (!seized_ && errno != ESRCH && !procfs::has_exited(pid_, tid)) {
          return false;
        }
      }
      await(seized);
      if (seized.empty() || has_stopped_every_thread()) break;
    }
    for (const int tid : exited_) threads_.erase(tid);
    return true;
  }

  const PausedThreads& threads() const { return threads_; }

 private:
  // This is much quicker than to list them again.
  bool has_stopped_every_thread() const {
    return std::cmp_equal(procfs::number(pid_, pid_, "Threads"), stopped_.size());
  }

  void await(std::vector<int> running) {
    const auto deadline = Clock::now() + kStopTimeout;
    for (;;) {
      std::erase_if(running, [&](int tid) { return has_settled(tid); });
      if (running.empty() || Clock::now() > deadline) return;
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }

  bool has_settled(int tid) {
    // WNOWAIT leaves an intercepted signal with the kernel, which delivers it if pyext is killed.
    const auto event = wait_for_event(P_PID, tid, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL);
    // The tracer may have taken the event of a stop in which it keeps the thread.
    if (seized_ && event && event->si_pid == 0) {
      threads_[tid] = registers_of_tracee(tid);
      if (threads_[tid]) return true;
    }
    // The end of a main thread is no event until all the other threads have ended.
    if (event && event->si_pid == 0 && (tid != pid_ || !procfs::has_exited(pid_, tid)))
      return false;
    if (!event || event->si_code != CLD_TRAPPED) {
      exited_.push_back(tid);
      return true;
    }
    const bool intercepted_signal = (event->si_status >> 8) == 0;
    stopped_[tid] = intercepted_signal ? event->si_status : 0;
    threads_[tid] = registers_of_tracee(tid);
    return true;
  }

  int pid_;
  bool seized_;
  PausedThreads threads_;
  std::map<int, int> stopped_;  // with the signal to pass on
  std::vector<int> exited_;
};

// A thread that calls exec() kills the others, and waits until their tracer has reaped them. It
// holds a lock meanwhile for which PTRACE_SEIZE waits, so another thread of pyext must reap them.
void reap_dead_threads(int pid) {
  for (const int tid : procfs::thread_ids(pid)) {
    if (tid != pid && procfs::has_exited(pid, tid))
      wait_for_event(P_PID, tid, WEXITED | WNOHANG | __WALL);
  }
}

// Ctrl-Z in the middle of a pause would leave the target frozen.
class NoSuspend {
 public:
  NoSuspend() {
    sigset_t suspend;
    sigemptyset(&suspend);
    sigaddset(&suspend, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &suspend, &before_);
  }
  ~NoSuspend() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  NoSuspend(const NoSuspend&) = delete;
  NoSuspend& operator=(const NoSuspend&) = delete;

 private:
  sigset_t before_{};
};

}  // namespace

bool with_tracee_paused(int pid, const std::function<void(const PausedThreads&)>& inspect) {
  const log::Delay delay;
  Pause pause(pid, true);
  pause.spare_transfers();
  pause.stop_all();
  inspect(pause.threads());
  return true;
}

void interrupt_tracee(int pid) {
  for (const int tid : procfs::thread_ids(pid)) {
    if (!is_blocked_in_transfer(pid, tid)) ::ptrace(PTRACE_INTERRUPT, tid, 0, 0);
  }
}

void with_ending_tracee_paused(int pid, const std::function<void(const PausedThreads&)>& inspect) {
  Pause pause(pid, true);
  pause.stop_all();
  inspect(pause.threads());
}

bool with_process_paused(int pid, const std::function<void(const PausedThreads&)>& inspect) {
  const log::Delay delay;
  const NoSuspend no_suspend;
  std::atomic<bool> is_stopping = true;
  // A thread that has not stopped cannot be detached, but it is let go when its tracer thread ends.
  std::future<bool> tracer = std::async(std::launch::async, [&] {
    Pause pause(pid, false);
    pause.spare_transfers();
    if (!pause.stop_all()) return false;
    is_stopping = false;
    inspect(pause.threads());
    return true;
  });
  while (is_stopping && tracer.wait_for(kReapingInterval) != std::future_status::ready) {
    if (is_stopping) reap_dead_threads(pid);
  }
  return tracer.get();
}

}  // namespace pyext
