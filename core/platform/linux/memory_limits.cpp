#include "platform/linux/memory_limits.h"

#include <algorithm>

#include "platform/linux/procfs.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext {
namespace {

// Version 1 shows a number near 2^63 for no limit.
constexpr uint64_t kNoMemoryLimit = uint64_t{1} << 62;

// From a file of "KEY NUMBER" lines, or with an empty key from a file of one number.
std::optional<uint64_t> number_in_file(const std::string& path, std::string_view key) {
  const std::string text = read_file(path).value_or("");
  for (std::string_view line : split(text, '\n')) {
    if (key.empty() || take_word(line) == key) return parse_unsigned(take_word(line));
  }
  return std::nullopt;
}

bool lists_memory(std::string_view controllers) {
  return std::ranges::count(split(controllers, ','), "memory") > 0;
}

struct CgroupMembership {
  std::string name;
  bool is_unified = true;
};

// Each line is "ID:CONTROLLERS:NAME". Version 2 has the controllers that version 1 does not.
CgroupMembership memory_membership(int pid) {
  const std::string text = read_file(procfs::thread_file(pid, pid, "cgroup")).value_or("");
  CgroupMembership found;
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    const std::string name(line.substr(fields[0].size() + fields[1].size() + 2));
    if (lists_memory(fields[1])) return {name, false};
    if (fields[1].empty()) found.name = name;
  }
  return found;
}

}  // namespace

std::vector<MemoryCgroup> MemoryCgroup::of_process(int pid) {
  const auto [name, is_unified] = memory_membership(pid);
  if (!name.starts_with('/') || name.starts_with("/..")) return {};
  const std::string mounts = read_file("/proc/self/mountinfo").value_or("");
  for (const std::string_view line : split(mounts, '\n')) {
    // "ID PARENT DEVICE ROOT FOLDER ... - TYPE SOURCE OPTIONS"
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (is_unified ? type != "cgroup2" : type != "cgroup" || !lists_memory(fields.back())) continue;
    const std::string_view root = fields[3] == "/" ? "" : fields[3];
    if (!(name + "/").starts_with(std::string(root) + "/")) continue;
    std::vector<MemoryCgroup> groups;
    for (std::string_view each = name == "/" ? "" : std::string_view(name);;
         each = each.substr(0, each.rfind('/'))) {
      groups.push_back({std::string(each.empty() ? "/" : each),
                        std::string(fields[4]).append(each.substr(root.size())), is_unified});
      if (each.size() <= root.size()) return groups;
    }
  }
  return {};
}

std::optional<uint64_t> MemoryCgroup::number(const char* file, const char* key) const {
  return number_in_file(folder_ + "/memory." + file, key);
}

std::optional<uint64_t> MemoryCgroup::limit() const {
  const auto limit = number(is_unified_ ? "max" : "limit_in_bytes");
  return limit < kNoMemoryLimit ? limit : std::nullopt;
}

uint64_t MemoryCgroup::usage() const {
  const uint64_t all = number(is_unified_ ? "current" : "usage_in_bytes").value_or(0);
  const uint64_t cache =
      number("stat", is_unified_ ? "active_file" : "total_active_file").value_or(0) +
      number("stat", is_unified_ ? "inactive_file" : "total_inactive_file").value_or(0);
  return all - std::min(all, cache);
}

bool MemoryCgroup::has_reached_limit() const {
  return is_unified_ ? number("events", "oom") > 0
                     : number("failcnt") > 0 || number("memsw.failcnt") > 0;
}

std::optional<uint64_t> MemoryCgroup::oom_kills() const {
  return number(is_unified_ ? "events" : "oom_control", "oom_kill");
}

MachineMemory machine_memory() {
  const auto bytes = [](const char* key) {
    return number_in_file("/proc/meminfo", key).value_or(0) * 1024;
  };
  return {bytes("MemTotal:"), bytes("MemAvailable:")};
}

std::optional<uint64_t> machine_oom_kills() {
  return number_in_file("/proc/vmstat", "oom_kill");
}

}  // namespace pyext
