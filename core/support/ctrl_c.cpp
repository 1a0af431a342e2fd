#include "support/ctrl_c.h"

#include <atomic>
#include <csignal>
#include <map>
#include <utility>

namespace pyext {
namespace {

std::atomic<bool> caught = false;
std::atomic<int> termination = 0;
std::map<int, struct sigaction> hosts_actions;

bool defers_sigterm = false;
std::atomic<bool> has_sigterm = false;
struct sigaction hosts_sigterm_action;

void on_sigterm(int /*signal*/) {
  has_sigterm = true;
  ::sigaction(SIGTERM, &hosts_sigterm_action, nullptr);
  std::raise(SIGINT);
}

}  // namespace

void catch_ctrl_c(bool on) {
  for (const auto& [signal, action] : hosts_actions) ::sigaction(signal, &action, nullptr);
  hosts_actions.clear();
  caught = false;
  termination = 0;
  if (!on) return;
  struct sigaction ours{};
  ours.sa_handler = [](int signal) {
    caught = true;
    if (signal != SIGINT) termination = signal;
  };
  ours.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    ::sigaction(signal, nullptr, &hosts_actions[signal]);
    if (signal == SIGINT || hosts_actions[signal].sa_handler != SIG_IGN)
      ::sigaction(signal, &ours, nullptr);
  }
}

int caught_termination() {
  return termination;
}

bool caught_ctrl_c() {
  return caught;
}

bool sigterm_waits() {
  return has_sigterm;
}

void defer_sigterm(bool on) {
  if (std::exchange(defers_sigterm, on) == on) return;
  if (on) {
    struct sigaction ours{};
    ours.sa_handler = on_sigterm;
    ours.sa_flags = SA_RESTART;
    ::sigaction(SIGTERM, &ours, &hosts_sigterm_action);
    return;
  }
  ::sigaction(SIGTERM, &hosts_sigterm_action, nullptr);
  if (has_sigterm.exchange(false)) std::raise(SIGTERM);
}

}  // namespace pyext
