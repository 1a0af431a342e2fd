#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "inspect/report/report_verdict.h"
#include "inspect/report/stack_text.h"
#include "inspect/report/unreadable.h"

namespace pyext {

// Many processes, grouped by their stacks. It keeps one process of each group, and only the numbers
// of the others. A process that was reported several times is in the group of each of its stacks.
class JobSummary {
 public:
  explicit JobSummary(double hang_seconds = diagnose::kDefaultHangSeconds)
      : verdict_(hang_seconds) {}

  void add(ProcessStacks process);
  void add_unreadable(UnreadableProcess process) { unreadable_.push_back(std::move(process)); }
  bool empty() const { return groups_.empty(); }

  // The verdict, any deadlocks, a line for each group, and then their stacks. What has crashed or
  // is odd comes first.
  std::string text(const TextOptions& options) const;

 private:
  struct Group {
    ProcessStacks first;
    std::set<size_t> members;       // by their numbers in `processes_`
    bool has_first_report = false;  // of any process
    std::set<int> ranks;            // their own, or their parents'
  };

  static std::string members(const Group& group);
  std::string missing_ranks() const;
  std::string remarks(const Style& style) const;

  ReportVerdict verdict_;
  std::map<std::string, Group> groups_;
  std::set<int> ranks_;
  int world_size_ = 0;
  size_t count_ = 0;
  std::map<std::tuple<std::string, int, std::optional<int>>, size_t> processes_;  // host, pid, rank
  std::set<size_t> changed_;  // the processes that are in more than one group
  std::vector<UnreadableProcess> unreadable_;
};

// "0-1,3".
std::string ranges_text(const std::set<int>& numbers);

}  // namespace pyext
