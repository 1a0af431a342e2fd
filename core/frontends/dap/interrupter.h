#pragma once

// While the program runs, the debugger's main thread waits for it. This listens to the editor
// meanwhile, and stops the program when a request needs that.
//
// It stops a process with SIGSTOP, because no program can block or handle that signal. The debugger
// gets the signal first and discards it, so neither the process nor its parent notices.

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "frontends/dap/link.h"

namespace pyext::dap {

class Interrupter {
 public:
  using Clock = std::chrono::steady_clock;

  enum class Need : uint8_t { kAnswered, kLater, kStop };
  // It runs on another thread. With none, only the deadline stops the program.
  using Triage = std::function<Need(const Json& request)>;

  explicit Interrupter(Link& link);

  // Calls `run`, which resumes these processes and waits. They are stopped at the deadline too.
  void listen_during(const std::function<void()>& run, const std::vector<int>& pids,
                     const Triage& triage, Clock::time_point deadline = Clock::time_point::max());
  // For `run`: moves the deadline.
  void stop_at(Clock::time_point deadline);

  // A process can stop for another reason first, and then has the signal still to come.
  static bool has_stop_to_come(int pid);
  // The last resort, for a process that the debugger has let go: undoes such a signal.
  void release(int pid);
  void release_all();

 private:
  void listen(const std::vector<int>& pids, const Triage& triage);
  bool needs_stop(const Triage& triage);
  bool wait_until(Clock::time_point deadline);
  void send_stops(const std::vector<int>& pids);
  void wake();

  Link& link_;
  Descriptor wake_;
  std::atomic<bool> is_done_ = false;
  std::atomic<Clock::time_point> stop_at_ = Clock::time_point::max();
  std::mutex mutex_;
  std::set<int> signalled_;
};

}  // namespace pyext::dap
