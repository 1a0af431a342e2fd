#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "inspect/diagnose/death.h"

namespace pyext::run {

// Tells whether a SIGKILL came from the kernel's OOM killer. The kernel does not mark its victim,
// but it counts each kill before it sends the signal, for the machine and for the victim's cgroup.
// So a process that dies of SIGKILL is a victim if the counts have risen by a kill that no other
// process has claimed.
class OomWatch {
 public:
  OomWatch();

  // For a process that stands at its exit.
  std::optional<diagnose::MemoryShortage> claim(int pid);

 private:
  uint64_t machine_kills_;                        // that are accounted for
  std::map<std::string, uint64_t> cgroup_kills_;  // the same, by the cgroup's name
};

// Whether the kernel has taken the memory of a victim that stands at its exit. It does so after two
// seconds, and before Linux 5.18 at once.
bool is_reaped(int tid);

}  // namespace pyext::run
