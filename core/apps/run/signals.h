#pragma once

#include <chrono>
#include <csignal>
#include <optional>

// pyext blocks all signals while it supervises a job, and takes them by waiting for them.
namespace pyext::run {

using Clock = std::chrono::steady_clock;

// Returns the mask from before. A real fault of pyext's own still kills it.
sigset_t block_all_signals();
// Gives each signal that has a handler its default action, as exec does, and then sets the mask.
void restore_default_signals(const sigset_t& mask = {});

// The next signal, or nothing at the deadline.
std::optional<siginfo_t> take_any_signal(Clock::time_point deadline);
// Takes this signal if it is pending.
bool take_signal(int signal);
bool is_pending(int signal);

// SIGTSTP, SIGTTIN or SIGTTOU.
bool is_terminal_stop(int signal);
// Whether a process sent the signal, and not the kernel or a terminal.
inline bool was_sent(const siginfo_t& info) {
  return info.si_code <= 0;
}

// Lets a blocked signal stop or kill this process.
void raise_with_default_action(int signal);

}  // namespace pyext::run
