#pragma once

#include <map>

#include "apps/run/job_reader.h"
#include "apps/run/signals.h"

namespace pyext::run {

bool has_group_thread_name(int tid);
// Whether a live process has a process group, as far as /proc shows.
bool has_group_threads(int pid);
// Whether its stacks show a group. A process that was only forked from a rank has none.
bool has_own_group(const ProcessStacks& process);

// Tells the threads of process groups from the others as they end. Some builds of the framework do
// not name them, and the main thread's stack must then say whether it is destroying a group. That
// is asked only of a process that seems to have one, and takes at most half a second
// and 1% of the time.
class GroupThreads {
 public:
  // For a thread that stands at its exit.
  bool is_one(int tid, JobReader& reader);
  void forget(int pid) { looks_.erase(pid); }

 private:
  struct Look {
    Clock::time_point at;
    bool has_nameless = false;
  };

  bool is_nameless_one(int tid, JobReader& reader);

  std::map<int, Look> looks_;  // by pid
  Clock::time_point paid_until_;
};

}  // namespace pyext::run
