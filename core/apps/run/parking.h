#pragma once

#include <optional>
#include <set>
#include <vector>

#include "apps/run/signals.h"

namespace pyext::run {

// Keeps some processes stopped until another one has ended, for a few seconds at most, while the
// tracer handles all other events. The kernel lets them go if pyext is killed.
class Parking {
 public:
  // Each thread of `pids` must have been interrupted.
  void begin(int awaited, const std::vector<int>& pids);
  // The process whose end is awaited; 0 if nothing is parked.
  int awaited() const { return awaited_; }

  // For a thread that has stopped as it was interrupted. Returns true if it is to stay so.
  bool keep(int tid);
  // The thread has a new event, so it has been killed.
  void forget(int tid) { threads_.erase(tid); }

  std::optional<Clock::time_point> next_due() const { return due_; }
  // Returns the threads that the caller must resume.
  std::set<int> end();

 private:
  int awaited_ = 0;
  std::set<int> pids_;
  std::set<int> threads_;
  std::optional<Clock::time_point> due_;
};

}  // namespace pyext::run
