#include "base/ctrl_c.h"

#include <atomic>
#include <csignal>
#include <optional>

namespace pyext {
namespace {

std::atomic<bool> caught = false;
std::optional<struct sigaction> hosts_action;

std::atomic<bool> sigterm_waits = false;
std::optional<struct sigaction> hosts_sigterm_action;

void on_sigterm(int /*signal*/) {
  sigterm_waits = true;
  ::sigaction(SIGTERM, &*hosts_sigterm_action, nullptr);
  std::raise(SIGINT);
}

}  // namespace

void catch_ctrl_c(bool on) {
  if (hosts_action) ::sigaction(SIGINT, &*hosts_action, nullptr);
  hosts_action.reset();
  caught = false;
  if (!on) return;
  struct sigaction ours{};
  ours.sa_handler = [](int) { caught = true; };
  ours.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &ours, &hosts_action.emplace());
}

bool caught_ctrl_c() {
  return caught;
}

void defer_sigterm(bool on) {
  if (on == hosts_sigterm_action.has_value()) return;
  if (on) {
    struct sigaction ours{};
    ours.sa_handler = on_sigterm;
    ours.sa_flags = SA_RESTART;
    ::sigaction(SIGTERM, &ours, &hosts_sigterm_action.emplace());
    return;
  }
  ::sigaction(SIGTERM, &*hosts_sigterm_action, nullptr);
  hosts_sigterm_action.reset();
  if (sigterm_waits.exchange(false)) std::raise(SIGTERM);
}

}  // namespace pyext
