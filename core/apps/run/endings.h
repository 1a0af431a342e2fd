#pragma once

#include <csignal>
#include <map>
#include <optional>

#include "apps/run/family.h"
#include "apps/run/oom_watch.h"
#include "inspect/diagnose/death.h"

namespace pyext::run {

// What the tracer knows of a process's end, before it reads the process.
struct Ending {
  int pid = 0;
  int parent = 0;  // 0 for a process that the tracer has begun with
  Death death;
  diagnose::SignalOrigin origin;
  // A SIGKILL that an ancestor may have sent on purpose.
  bool may_be_routine = false;
  // A signal that pyext has got too, as from `timeout` or a scheduler.
  bool hits_whole_job = false;
};

// Remembers the signals that traced processes get, and tells routine ends from the others as far
// as that needs no stack. An end is routine if the job itself, or Ctrl-C, has asked for it.
class Endings {
 public:
  explicit Endings(const Family& family) : family_(family) {}

  // A traced thread has stopped at this signal.
  void on_signal(int tid, const siginfo_t& info);
  // pyext has got this signal, and may pass it on. Its sender then counts as the sender.
  void on_own_signal(const siginfo_t& info);
  void forget(int pid);
  OomWatch& oom_watch() { return oom_; }
  const OomWatch& oom_watch() const { return oom_; }

  // Whether it has just got a signal that asks it to end.
  bool is_obeying(int pid) const { return was_asked_to_end(pid) || latest(pid, SIGTERM); }

  // For a process whose threads stand at their exit. Nothing if its end is routine.
  std::optional<Ending> assess(int pid, const Death& death);

 private:
  struct Sent {
    Death death;
    Clock::time_point at;
    bool from_kernel = false;
    bool from_job = false;
  };

  Sent identify(int pid, const siginfo_t& info) const;
  const Sent* latest(int pid, int signal) const;
  bool was_asked_to_end(int pid) const;
  bool assess_kill(Ending& ending);

  const Family& family_;
  OomWatch oom_;
  std::map<int, std::map<int, Sent>> got_;  // by pid, and then by signal
  std::map<int, Sent> own_;                 // by signal
};

}  // namespace pyext::run
