#include "apps/run/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace pyext::run {
namespace {

sigset_t set_of(int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  return one;
}

}  // namespace

sigset_t block_all_signals() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  return before;
}

void restore_default_signals(const sigset_t& mask) {
  for (int signal = 1; signal < SIGRTMIN; ++signal) {
    struct sigaction action{};
    if (::sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
      std::signal(signal, SIG_DFL);
  }
  // glibc's wrapper would unblock the two signals that it reserves for itself.
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, NSIG / 8);
}

std::optional<siginfo_t> take_any_signal(Clock::time_point deadline) {
  const auto wait = std::max<std::chrono::nanoseconds>(deadline - Clock::now(), {});
  const timespec limit{wait.count() / 1'000'000'000, wait.count() % 1'000'000'000};
  sigset_t all;
  sigfillset(&all);
  siginfo_t info{};
  if (::sigtimedwait(&all, &info, &limit) <= 0) return std::nullopt;
  return info;
}

bool take_signal(int signal) {
  const sigset_t one = set_of(signal);
  const timespec at_once{};
  return ::sigtimedwait(&one, nullptr, &at_once) == signal;
}

bool is_pending(int signal) {
  sigset_t pending;
  return ::sigpending(&pending) == 0 && sigismember(&pending, signal) == 1;
}

bool is_terminal_stop(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

void raise_with_default_action(int signal) {
  const sigset_t one = set_of(signal);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  pthread_sigmask(SIG_BLOCK, &one, nullptr);
}

}  // namespace pyext::run
