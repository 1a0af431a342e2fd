#include "frontends/dap/interrupter.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <csignal>

#include "platform/linux/procfs.h"

namespace pyext::dap {

Interrupter::Interrupter(Link& link) : link_(link), wake_(::eventfd(0, EFD_CLOEXEC)) {}

void Interrupter::wake() {
  ::eventfd_write(wake_.get(), 1);
}

void Interrupter::stop_at(Clock::time_point deadline) {
  stop_at_ = deadline;
  wake();
}

void Interrupter::listen_during(const std::function<void()>& run, const std::vector<int>& pids,
                                const Triage& triage, Clock::time_point deadline) {
  stop_at_ = deadline;
  // The debugger needs its signals to reach its own thread.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, &before);
  is_done_ = false;
  const std::jthread listener([&](const std::stop_token& token) {
    const std::stop_callback on_end(token, [this] {
      is_done_ = true;
      wake();
    });
    listen(pids, triage);
  });
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  run();
}

bool Interrupter::needs_stop(const Triage& triage) {
  std::deque<Json>& requests = link_.requests();
  for (auto each = requests.begin(); each != requests.end();) {
    const Need need = triage(*each);
    if (need == Need::kStop) return true;
    each = need == Need::kAnswered ? requests.erase(each) : each + 1;
  }
  return link_.is_closed();
}

// Returns false if the program has stopped.
bool Interrupter::wait_until(Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  std::array<pollfd, 2> waiting{
      {{wake_.get(), POLLIN, 0}, {link_.is_closed() ? -1 : link_.descriptor(), POLLIN, 0}}};
  ::poll(waiting.data(), waiting.size(), static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX)));
  eventfd_t count = 0;
  if (waiting[0].revents != 0) ::eventfd_read(wake_.get(), &count);
  if (is_done_) return false;
  if (waiting[1].revents != 0) link_.receive();
  return true;
}

void Interrupter::listen(const std::vector<int>& pids, const Triage& triage) {
  while (!(triage && needs_stop(triage)) && Clock::now() < stop_at_.load()) {
    if (!wait_until(stop_at_)) return;
  }
  // lldb drops a signal that comes while it tests a breakpoint's condition.
  constexpr std::chrono::milliseconds kBetweenTries{50};
  for (Clock::time_point next; wait_until(next);) {
    if (Clock::now() < next) continue;
    send_stops(pids);
    next = Clock::now() + kBetweenTries;
  }
}

void Interrupter::send_stops(const std::vector<int>& pids) {
  const std::scoped_lock lock(mutex_);
  for (const int pid : pids) {
    // The debugger may have released a worker, which this signal would then stop for good.
    if (procfs::number(pid, pid, "TracerPid") == 0) continue;
    signalled_.insert(pid);
    ::kill(pid, SIGSTOP);
  }
}

bool Interrupter::has_stop_to_come(int pid) {
  return procfs::has_signal(pid, "ShdPnd", SIGSTOP) ||
         std::ranges::any_of(procfs::thread_ids(pid),
                             [](int tid) { return procfs::has_signal(tid, "SigPnd", SIGSTOP); });
}

void Interrupter::release(int pid) {
  const std::scoped_lock lock(mutex_);
  if (signalled_.erase(pid) > 0 &&
      (has_stop_to_come(pid) || procfs::status(pid, pid, "State") == "T"))
    ::kill(pid, SIGCONT);
}

void Interrupter::release_all() {
  for (const int pid : std::set(signalled_)) release(pid);
}

}  // namespace pyext::dap
