#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "apps/run/signals.h"
#include "inspect/diagnose/death.h"

namespace pyext::run {

// Tells whether a SIGKILL came from the kernel's OOM killer. The kernel does not mark its victim,
// but it counts each kill before it sends the signal, for the machine and for the victim's cgroup.
// So a process that dies of SIGKILL is a victim if the counts have risen by a kill that no other
// process has claimed.
class OomWatch {
 public:
  OomWatch();

  // Kills that no process has claimed for some seconds were those of other jobs.
  Clock::time_point next_due() const { return due_; }
  void run_due();

  // For a process that stands at its exit.
  std::optional<diagnose::MemoryShortage> claim(int pid);

 private:
  struct Kills {
    uint64_t on_machine = 0;
    std::map<std::string, uint64_t> by_cgroup;

    static Kills now();
  };

  Kills known_;    // that are accounted for
  Kills sampled_;  // at the last run_due()
  Clock::time_point due_;
};

// The kernel takes the memory of a victim that has not exited after two seconds, and before Linux
// 5.18 at once. What is read from then on is missing or wrong.
class Reaping {
 public:
  // For a thread that stands at its exit.
  explicit Reaping(int tid) : tid_(tid), size_(private_size()) {}

  bool has_begun() const;

 private:
  int private_size() const;

  int tid_;
  int size_;  // at the start, in KiB
};

}  // namespace pyext::run
