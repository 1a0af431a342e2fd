#include "apps/run/oom_watch.h"

#include <sys/uio.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <chrono>
#include <thread>
#include <utility>

#include "platform/linux/memory_limits.h"
#include "platform/linux/procfs.h"
#include "platform/linux/tracee.h"
#include "support/text.h"

namespace pyext::run {
namespace {

// A victim comes to its exit within this time.
constexpr auto kTimeToClaim = std::chrono::seconds(10);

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

bool begins_soon(const Reaping& reaping) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(2500);
  while (!reaping.has_begun()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return true;
}

}  // namespace

OomWatch::Kills OomWatch::Kills::now() {
  Kills kills{machine_oom_kills().value_or(0)};
  if (kills.on_machine == 0) return kills;
  for (const MemoryCgroup& group : MemoryCgroup::of_process(::getpid()))
    kills.by_cgroup[group.name()] = group.oom_kills().value_or(0);
  return kills;
}

OomWatch::OomWatch() : known_(Kills::now()), sampled_(known_), due_(Clock::now() + kTimeToClaim) {}

void OomWatch::run_due() {
  if (Clock::now() < due_) return;
  due_ = Clock::now() + kTimeToClaim;
  const Kills old = std::exchange(sampled_, Kills::now());
  known_.on_machine = std::max(known_.on_machine, old.on_machine);
  for (const auto& [name, kills] : old.by_cgroup)
    known_.by_cgroup[name] = std::max(known_.by_cgroup[name], kills);
}

std::optional<diagnose::MemoryShortage> OomWatch::claim(int pid) {
  const Reaping reaping(pid);
  const uint64_t size = resident_size(pid);
  const auto on_machine = machine_oom_kills();
  if (on_machine && *on_machine <= known_.on_machine) return std::nullopt;
  const std::vector<MemoryCgroup> groups = MemoryCgroup::of_process(pid);
  // Under version 2, a cgroup without the controller is counted in the next one above.
  const auto counted =
      std::ranges::find_if(groups, [](const auto& each) { return each.oom_kills().has_value(); });
  const bool in_cgroup = counted != groups.end();
  if (in_cgroup ? counted->oom_kills() <= known_.by_cgroup[counted->name()] : !on_machine)
    return std::nullopt;
  const auto present = present_shortage(groups);
  // Without a cgroup's count, the kill may have been that of any process on the machine.
  if (!in_cgroup && !present && !begins_soon(reaping)) {
    known_.on_machine = on_machine.value_or(0);
    return std::nullopt;
  }
  const bool reaped = reaping.has_begun();
  ++known_.on_machine;
  if (in_cgroup) ++known_.by_cgroup[counted->name()];
  diagnose::MemoryShortage shortage = present ? *present : past_shortage(groups);
  shortage.size = reaped ? 0 : size;
  shortage.is_guess = !present && !reaped;
  return shortage;
}

int Reaping::private_size() const {
  return procfs::number(tid_, tid_, "RssAnon") + procfs::number(tid_, tid_, "VmSwap");
}

bool Reaping::has_begun() const {
  if (private_size() < size_) return true;
  const auto registers = registers_of_tracee(tid_);
  char byte = 0;
  const iovec local{&byte, 1};
  const iovec remote{std::bit_cast<void*>(registers.value_or(Registers()).sp()), 1};
  return registers && ::process_vm_readv(tid_, &local, 1, &remote, 1, 0) < 0 && errno == EFAULT;
}

}  // namespace pyext::run
