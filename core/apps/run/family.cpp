#include "apps/run/family.h"

#include <algorithm>

#include "platform/linux/procfs.h"

namespace pyext::run {
namespace {

// A process that is killed comes to its exit within this time.
constexpr auto kSamplePeriod = std::chrono::milliseconds(250);
constexpr size_t kEndedRemembered = 64;

}  // namespace

void Family::add_child(int parent, int child) {
  // The child's events, even its end, can come before its parent's.
  if (procfs::has_exited(child, child)) return;
  members_[child].parent = parent;
  ++members_[parent].children;
  if (!due_) due_ = Clock::now() + kSamplePeriod;
}

void Family::remove(int pid) {
  const auto member = members_.find(pid);
  if (member == members_.end()) return;
  if (const auto parent = members_.find(member->second.parent); parent != members_.end())
    --parent->second.children;
  members_.erase(member);
  ended_.push_back(pid);
  if (ended_.size() > kEndedRemembered) ended_.pop_front();
}

std::vector<int> Family::pids() const {
  std::vector<int> all;
  all.reserve(members_.size());
  for (const auto& [pid, member] : members_) all.push_back(pid);
  return all;
}

bool Family::contains(int pid) const {
  return members_.contains(pid) || std::ranges::count(ended_, pid) > 0;
}

int Family::parent_of(int pid) const {
  const auto member = members_.find(pid);
  return member == members_.end() ? 0 : member->second.parent;
}

std::vector<int> Family::ancestors(int pid) const {
  std::vector<int> found;
  // A pid that is used again could close a circle.
  while (members_.contains(pid = parent_of(pid)) && found.size() < members_.size())
    found.push_back(pid);
  return found;
}

bool Family::ancestors_have_slept(int pid) const {
  const auto has_slept = [&](int each) {
    // The time of a thread that is running has not been added yet.
    const auto is_running = [&](int tid) { return procfs::status(each, tid, "State") == "R"; };
    return std::ranges::none_of(procfs::thread_ids(each), is_running) &&
           procfs::cpu_seconds(each) == members_.at(each).cpu_seconds[0];
  };
  const std::vector<int> all = ancestors(pid);
  return !all.empty() && std::ranges::all_of(all, has_slept);
}

void Family::run_due() {
  if (!due_ || Clock::now() < *due_) return;
  due_.reset();
  for (auto& [pid, member] : members_) {
    if (member.children <= 0) continue;
    member.cpu_seconds = {member.cpu_seconds[1], procfs::cpu_seconds(pid)};
    due_ = Clock::now() + kSamplePeriod;
  }
}

}  // namespace pyext::run
