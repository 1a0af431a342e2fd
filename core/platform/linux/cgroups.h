#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pyext {

// A process's place in one hierarchy of cgroups.
struct CgroupMembership {
  std::string name;        // as /proc/PID/cgroup has it
  std::string controller;  // of a hierarchy of version 1; empty for that of version 2

  bool operator==(const CgroupMembership&) const = default;
};

// Nothing if no hierarchy of version 1 has that controller. An empty one asks for version 2.
std::optional<CgroupMembership> cgroup_membership(int pid, std::string_view controller);

struct CgroupFolder {
  std::string name;
  std::string path;
};
// That of the cgroup, and then those above it, as far as they are mounted here.
std::vector<CgroupFolder> cgroup_folders(const CgroupMembership& membership);

// Whether the freezer of either version holds the process, as after `docker pause`.
bool is_frozen(int pid);

}  // namespace pyext
