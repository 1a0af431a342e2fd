#include "apps/run/watcher_activities.h"

#include <algorithm>
#include <utility>

#include "platform/linux/procfs.h"

namespace pyext::run {

void Activities::begin(int pid, std::string name, std::optional<double> seconds) {
  Activity& activity = by_pid_[pid] = {std::move(name), seconds.value_or(0)};
  if (!seconds) return;
  activity.deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                         std::chrono::duration<double>(*seconds));
}

std::optional<std::string> Activities::end(int pid) {
  auto node = by_pid_.extract(pid);
  return node ? std::optional(std::move(node.mapped().name)) : std::nullopt;
}

std::optional<std::string> Activities::name_for(int pid) const {
  for (; pid > 0 && !by_pid_.empty(); pid = procfs::number(pid, pid, "PPid")) {
    if (const auto found = by_pid_.find(pid); found != by_pid_.end()) return found->second.name;
  }
  return std::nullopt;
}

std::optional<Clock::time_point> Activities::next_due() const {
  std::optional<Clock::time_point> first;
  for (const auto& [pid, activity] : by_pid_) {
    if (activity.deadline) first = std::min(*activity.deadline, first.value_or(*activity.deadline));
  }
  return first;
}

std::vector<Activities::Overdue> Activities::take_overdue() {
  std::vector<Overdue> overdue;
  for (auto& [pid, activity] : by_pid_) {
    if (!activity.deadline || Clock::now() < *activity.deadline) continue;
    activity.deadline.reset();
    overdue.push_back({pid, activity.name, activity.seconds});
  }
  return overdue;
}

}  // namespace pyext::run
