#pragma once

#include <csignal>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "apps/run/endings.h"
#include "apps/run/group_threads.h"
#include "apps/run/leak_checks.h"
#include "apps/run/memory_reserve.h"
#include "apps/run/parking.h"
#include "apps/run/reporter.h"
#include "apps/run/suspects.h"

namespace pyext::run {

// Follows processes with ptrace, through their threads, forks and execs, and reports their crashes
// and deaths. They need not be children of this process.
//
//     Tracer tracer(reporter, listener);
//     for (const int tid : threads) tracer.seize(tid);
//     while (!done) {
//       while (tracer.handle_event()) {}
//       take_any_signal(tracer.next_due());  // SIGCHLD tells of the next event
//       tracer.run_due();
//     }
//     tracer.finish();
//
// One thread makes all the calls. When it ends, the kernel lets go of all that it traces.
class Tracer {
 public:
  // What the tracer's owner can learn of, and decide.
  class Listener {
   public:
    Listener() = default;
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    virtual ~Listener() = default;

    // The thread has stopped with its process, and stays so until SIGCONT.
    virtual void on_group_stop(int /*tid*/, int /*signal*/) {}
    // The thread has come to any other stop. `event` is a PTRACE_EVENT_*, or 0 for a signal.
    virtual void on_stop(int /*tid*/, int /*event*/) {}
    // Returns whether the thread is to get the signal.
    virtual bool on_signal(int /*tid*/, const siginfo_t& /*info*/) { return true; }
    // The crash has been reported. Returns true if the listener has detached the thread.
    virtual bool on_crash(int /*pid*/, const Crash& /*crash*/) { return false; }
    // A death that is no crash has been reported.
    virtual void on_death(int /*pid*/) {}
    // The process runs on, and is no longer traced.
    virtual void on_release(int /*pid*/) {}
    // A traced thread or a child of this process has ended, and has been waited for.
    virtual void on_end(const siginfo_t& /*end*/) {}
  };

  // With `needs_fault_stops`, a crash is taken at its signal even where the system cannot tell
  // whether that will be fatal.
  Tracer(Reporter& reporter, Listener& listener, bool needs_fault_stops = false);

  // Traces this thread, and all that it starts from now on. Sets errno if it cannot.
  bool seize(int tid);

  // Handles one event. Returns false if none was waiting.
  bool handle_event();

  // This process has got a signal that it may pass on. A report then names the first sender.
  void on_own_signal(const siginfo_t& info) { endings_.on_own_signal(info); }

  // When run_due() is next to be called.
  Clock::time_point next_due() const;
  void run_due();

  // The pids of all that are traced. It reads all of /proc.
  static std::vector<int> processes();
  // Reports the stacks of all of them, under the heading `why`.
  void snapshot(std::string_view why);

  // Reports the processes that crashed or died while the last events were handled.
  void finish();

 private:
  void on_event(siginfo_t event);
  void forget(int tid);
  void resume(int tid, int signal) const { leak_checks_.resume(tid, signal); }
  void on_trap(int tid, int signal, int event);
  void on_signal(int tid, int signal);
  std::optional<Crash> crash_at_signal(int tid, const siginfo_t& info);
  void on_fork(int tid, int event);
  void on_exit(int tid);
  void on_thread_exit(int tid);
  void end_parking();
  Tracees tracees() const;
  std::optional<Death> death_at_exit(int pid, int tid, int status) const;
  bool report_once(int pid, const Crash& crash);

  Reporter& reporter_;
  Listener& listener_;
  MemoryReserve reserve_;
  LeakChecks leak_checks_;
  Family family_;
  Endings endings_{family_};
  GroupThreads group_threads_;
  Parking parking_;
  std::set<int> vforked_;
  std::set<int> ending_;              // the processes whose crash or death has been dealt with
  std::optional<Suspects> suspects_;  // only if a signal does not show whether it will be fatal
};

}  // namespace pyext::run
