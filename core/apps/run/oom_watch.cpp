#include "apps/run/oom_watch.h"

#include <sys/uio.h>
#include <unistd.h>

#include <bit>
#include <cerrno>

#include "platform/linux/memory_limits.h"
#include "platform/linux/procfs.h"
#include "platform/linux/tracee.h"
#include "support/text.h"

namespace pyext::run {
namespace {

bool is_nearly_all(uint64_t used, uint64_t limit) {
  return used >= limit - (limit / 10);
}

uint64_t resident_size(int pid) {
  return parse_unsigned(procfs::status(pid, pid, "VmRSS").value_or("")).value_or(0) * 1024;
}

// The limit that is reached at this moment, while the victim still has its memory.
std::optional<diagnose::MemoryShortage> present_shortage(const std::vector<MemoryCgroup>& groups) {
  for (const MemoryCgroup& group : groups) {
    if (const auto limit = group.limit(); limit && is_nearly_all(group.usage(), *limit))
      return diagnose::MemoryShortage{group.name(), *limit};
  }
  const auto [total, available] = machine_memory();
  if (total != 0 && is_nearly_all(total - available, total))
    return diagnose::MemoryShortage{"", total};
  return std::nullopt;
}

diagnose::MemoryShortage past_shortage(const std::vector<MemoryCgroup>& groups) {
  for (const MemoryCgroup& group : groups) {
    if (const auto limit = group.limit(); limit && group.has_reached_limit())
      return {group.name(), *limit};
  }
  return {};
}

}  // namespace

OomWatch::OomWatch() : machine_kills_(machine_oom_kills().value_or(0)) {
  if (machine_kills_ == 0) return;
  for (const MemoryCgroup& group : MemoryCgroup::of_process(::getpid()))
    cgroup_kills_[group.name()] = group.oom_kills().value_or(0);
}

std::optional<diagnose::MemoryShortage> OomWatch::claim(int pid) {
  const uint64_t size = resident_size(pid);
  const auto on_machine = machine_oom_kills();
  if (on_machine && *on_machine <= machine_kills_) return std::nullopt;
  const std::vector<MemoryCgroup> groups = MemoryCgroup::of_process(pid);
  // Under version 2, a cgroup without the controller is counted in the next one above.
  const auto counted =
      std::ranges::find_if(groups, [](const auto& each) { return each.oom_kills().has_value(); });
  const bool in_cgroup = counted != groups.end();
  if (in_cgroup ? counted->oom_kills() <= cgroup_kills_[counted->name()] : !on_machine)
    return std::nullopt;
  const auto present = present_shortage(groups);
  const bool reaped = is_reaped(pid);
  // Without a cgroup's count, the kill may have been that of any process on the machine.
  if (!in_cgroup && !present && !reaped) return std::nullopt;
  ++machine_kills_;
  if (in_cgroup) ++cgroup_kills_[counted->name()];
  diagnose::MemoryShortage shortage = present ? *present : past_shortage(groups);
  shortage.size = reaped ? 0 : size;
  shortage.is_guess = !present && !reaped;
  return shortage;
}

bool is_reaped(int tid) {
  const auto registers = registers_of_tracee(tid);
  if (!registers) return false;
  char byte = 0;
  const iovec local{&byte, 1};
  const iovec remote{std::bit_cast<void*>(registers->sp()), 1};
  if (::process_vm_readv(tid, &local, 1, &remote, 1, 0) < 0 && errno == EFAULT) return true;
  // The reaper comes to the main thread's stack last, so it may be on its way.
  const auto size = [&](const char* key) { return procfs::number(tid, tid, key); };
  return size("RssAnon") + size("VmSwap") == 0;
}

}  // namespace pyext::run
