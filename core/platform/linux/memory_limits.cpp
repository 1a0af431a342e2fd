#include "platform/linux/memory_limits.h"

#include <unistd.h>

#include <algorithm>

#include "platform/linux/cgroups.h"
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

}  // namespace

std::vector<MemoryCgroup> MemoryCgroup::of_process(int pid) {
  // Version 2 has the controllers that version 1 does not.
  auto membership = cgroup_membership(pid, "memory");
  if (!membership) membership = cgroup_membership(pid, "");
  if (!membership) return {};
  std::vector<MemoryCgroup> groups;
  for (auto& [name, path] : cgroup_folders(*membership))
    groups.push_back({std::move(name), std::move(path), membership->controller.empty()});
  return groups;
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

uint64_t free_memory() {
  const auto [total, available] = machine_memory();
  uint64_t room = total == 0 ? UINT64_MAX : available;
  for (const MemoryCgroup& group : MemoryCgroup::of_process(::getpid())) {
    if (const auto limit = group.limit())
      room = std::min(room, *limit - std::min(*limit, group.usage()));
  }
  return room;
}

std::optional<uint64_t> machine_oom_kills() {
  return number_in_file("/proc/vmstat", "oom_kill");
}

}  // namespace pyext
