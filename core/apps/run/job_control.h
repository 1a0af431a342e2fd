#pragma once

#include <optional>

#include "apps/run/job_group.h"
#include "apps/run/signal_forwarder.h"
#include "apps/run/signals.h"
#include "apps/run/witnesses.h"

namespace pyext::run {

// The caller signals pyext and waits for pyext, but means the job. This class passes signals on to
// the job, and stops pyext when the job stops, so that Ctrl-Z, `fg` and `bg` work.
//
// The supervisor tells it of each event, and calls run_due() by the time that next_due() gives.
class JobControl {
 public:
  // Create it before the job runs, and before pyext starts a thread.
  JobControl(int job, bool may_separate_group);

  // A signal to pyext. If pyext `takes` it as a request, the job gets it only as a group member.
  void on_own_signal(const siginfo_t& info, bool takes);
  // A traced thread is about to get a signal. Returns false if the signal is to be dropped.
  bool on_tracee_signal(int tid, const siginfo_t& info);
  // A traced thread has started a thread or a process, or has been started.
  void on_tracee_event() { group_.notice_change(); }

  // These are about the job's first process.
  void on_job_stopped(int signal, bool traced);
  void on_job_continued();
  bool job_is_stopped() const { return stop_signal_ != 0; }

  std::optional<Clock::time_point> next_due() const;
  void run_due(bool tracing);

  // Takes the terminal back, and ends the helper processes.
  void finish();

 private:
  void plan_stop();
  bool other_process_is_stopping() const;
  void stop_with_job();

  int job_;
  Witnesses witnesses_;
  JobGroup group_;
  SignalForwarder forwarder_;
  int stop_signal_ = 0;                // that has stopped the job; 0 while it runs
  bool stopped_from_outside_ = false;  // the last stop signal came from another process
  int stop_request_ = 0;               // a stop signal that pyext has got since its last SIGCONT
  std::optional<Clock::time_point> stop_due_;
  int stop_postponements_ = 0;
  int waker_ = -1;
};

}  // namespace pyext::run
