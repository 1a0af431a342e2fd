#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "inspect/report/activity.h"
#include "inspect/report/report_verdict.h"
#include "inspect/report/stack_text.h"
#include "inspect/report/unreadable.h"

namespace pyext {

// Many processes, grouped by their stacks. It keeps one process of each group as a sample, and only
// the numbers of the others. Within a group, the processes that wait in the same collective of the
// same process group share a line of the summary. A process that was reported several times is on
// the line of each report.
class JobSummary {
 public:
  explicit JobSummary(double hang_seconds = diagnose::kDefaultHangSeconds)
      : verdict_(hang_seconds) {}

  void add(ProcessStacks process);
  void add_unreadable(UnreadableProcess process);
  bool empty() const { return groups_.empty(); }

  // The verdict, any deadlocks, the lines, and then the samples. The verdict's suspects come first,
  // and then what has failed or is rare.
  std::string text(const TextOptions& options) const;

 private:
  struct Member {
    int pid = 0;
    int rank = -1;  // its own, or its parent's; -1 if it has neither
  };

  // The collective that a line waits in. All is empty if there is none.
  struct Meeting {
    std::string group;  // as process_group_text() gives it
    std::optional<uint64_t> sequence;

    std::strong_ordering operator<=>(const Meeting&) const = default;
    bool operator==(const Meeting&) const = default;
  };

  struct Line {
    std::vector<Member> members;
    std::optional<std::string> host;  // of the first member
    bool has_first_report = false;    // of any process
  };

  struct Group {
    Activity activity;
    bool has_ranks = false;  // and not their children, or other processes
    std::map<Meeting, Line> lines;
    std::unique_ptr<ProcessStacks> sample;  // null if there were too many groups to keep one
  };

  class Layout;

  void keep_if_sample(Group& group, ProcessStacks process);
  RankList missing_ranks() const;
  std::string remarks(const Style& style) const;

  ReportVerdict verdict_;
  std::unordered_map<uint64_t, Group> groups_;  // by stack_signature()
  size_t samples_ = 0;
  size_t count_ = 0;
  // By a digest of a process's host, pid and rank: the line of its first report, and of any others.
  std::unordered_map<uint64_t, const Line*> first_lines_;
  std::map<uint64_t, std::set<const Line*>> later_lines_;
  std::vector<bool> has_report_;  // by rank
  int world_size_ = 0;
  std::vector<UnreadableProcess> unreadable_;  // the first ones
  size_t unreadable_count_ = 0;
};

}  // namespace pyext
