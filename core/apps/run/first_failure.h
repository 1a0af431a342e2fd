#pragma once

#include <optional>
#include <string>

#include "apps/run/signals.h"
#include "inspect/stack/stack.h"

namespace pyext::run {

// When one process of a job dies, its peers soon fail too, and their errors bury the cause. This
// remembers which process was first.
class FirstFailure {
 public:
  // For a process that is reported. If it follows another, returns a sentence that says so.
  std::optional<std::string> add(const ProcessStacks& process);
  // For a rank whose leaving has made another one fail.
  void add_departure(const ProcessStacks& process);
  // What fails from now on has nothing to do with what has, as in the next test of a suite.
  void start_afresh() { at_.reset(); }
  // For each process that fails, before it is added. A launcher may have started the job again,
  // and the failure of the new attempt does not follow from that of the old one.
  void notice_restart(const ProcessStacks& process);
  // A Python process has ended with an error of its own.
  void add_unreported();
  // Whether a process has failed in the last seconds, reported or not.
  bool has_just_failed() const;
  // Whether a process was started after the latest failure.
  bool is_newer(int pid) const;

  // A line for the end of the job, if other failures have followed the latest first death.
  std::optional<std::string> reminder() const;

 private:
  std::optional<Clock::time_point> at_;
  std::optional<Clock::time_point> latest_;
  int sender_ = 0;
  std::string name_;
  std::string_view verb_;
  std::string cause_;  // empty for a crash
  bool has_followers_ = false;
  bool has_earlier_ = false;  // an earlier series of failures has had a report
};

// Whether it is a rank or the worker of one, even if its number is not known.
bool is_of_distributed_job(const ProcessStacks& process);

// "process 4182 (rank 1)".
std::string process_label(const ProcessStacks& process);

}  // namespace pyext::run
