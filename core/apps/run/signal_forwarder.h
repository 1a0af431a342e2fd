#pragma once

#include <deque>
#include <map>
#include <optional>

#include "apps/run/job_group.h"
#include "apps/run/signals.h"
#include "apps/run/witnesses.h"

namespace pyext::run {

// Passes on the signals that pyext gets, so that the job gets each one once: not again if the
// sender has signalled the job too.
class SignalForwarder {
 public:
  SignalForwarder(int job, Witnesses& witnesses, JobGroup& group)
      : job_(job), witnesses_(witnesses), group_(group) {}

  // pyext has got a signal. Unless it went to the whole group, it waits a moment, in which the
  // sender may signal the job too. With `group_only`, it is passed on only if it went to the group.
  void add(const siginfo_t& info, bool group_only);
  // The tracer has seen the job get a signal from another process.
  void job_got(int signal) { job_got_[signal] = Clock::now(); }
  // Drops the waiting stop signals.
  void cancel_stops();

  std::optional<Clock::time_point> next_due() const;
  void send_due(bool tracing);

 private:
  struct Waiting {
    siginfo_t info;
    Clock::time_point received;
    Recipients recipients;
  };

  void send(const Waiting& waiting, bool tracing);

  int job_;
  Witnesses& witnesses_;
  JobGroup& group_;
  std::deque<Waiting> waiting_;
  std::map<int, Clock::time_point> job_got_;  // when the job last got each signal by itself
};

}  // namespace pyext::run
