#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What the kernel shows of memory limits and of its OOM killer. Sizes are in bytes.
namespace pyext {

// A cgroup of version 1 or 2 that has the memory controller.
class MemoryCgroup {
 public:
  // The one that a process is in, and then those above it, as far as they are mounted here.
  static std::vector<MemoryCgroup> of_process(int pid);

  // As /proc/PID/cgroup has it.
  const std::string& name() const { return name_; }
  // Nothing if it has none of its own.
  std::optional<uint64_t> limit() const;
  // Without the page cache, which the kernel drops before it kills.
  uint64_t usage() const;
  bool has_reached_limit() const;
  // How many of its processes any OOM killer has killed. Nothing before Linux 4.13.
  std::optional<uint64_t> oom_kills() const;

 private:
  MemoryCgroup(std::string name, std::string folder, bool is_unified)
      : name_(std::move(name)), folder_(std::move(folder)), is_unified_(is_unified) {}

  std::optional<uint64_t> number(const char* file, const char* key = "") const;

  std::string name_;
  std::string folder_;
  bool is_unified_;  // version 2
};

struct MachineMemory {
  uint64_t total = 0;
  uint64_t available = 0;
};
MachineMemory machine_memory();

// How much this process can take before the machine or one of its cgroups runs out.
uint64_t free_memory();

// On the whole machine, since it started.
std::optional<uint64_t> machine_oom_kills();

}  // namespace pyext
