#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "apps/run/job_reader.h"
#include "apps/run/sibling_tasks.h"

namespace pyext::run {

// Lists the traced processes that have not ended. It is called only when they are needed.
using Tracees = std::function<std::vector<int>()>;

// When a rank fails, reads the other ranks of this host and their workers before they can notice.
//
// Usually that is at its crash or its exit, where the tracer holds it with its sockets open. A rank
// that leaves its job earlier (leaving_rank.h) may or may not go on to fail. If there are signs of
// trouble, the job is read then, and that reading is kept for a failure in the next seconds.
class RankFailures {
 public:
  explicit RankFailures(JobReader& reader) : reader_(reader) {}

  bool has_sibling_tasks() const { return siblings_.exist(); }

  // A thread of one of the process's groups stands at its exit. Returns the processes that are to
  // stay stopped until this one has ended, so that their errors come after the report.
  std::vector<int> on_leave(int pid, const Tracees& tracees);

  enum class Failure : uint8_t {
    kReported,   // it gets a report in any case
    kPlainExit,  // such as after an exception, which gets none outside a distributed job
    kWholeJob,   // a signal that all ranks have got
  };
  struct Report {
    JobReading job;  // empty if there is nothing to show beside the failed process
    // Set if the job is shown as it was when another rank left it, before this failure.
    std::optional<ProcessStacks> leaver;
    std::string remark;
    bool was_shown = false;        // as it waited, in the report of a failure just before
    Moment moment = Moment::kNow;  // of `job`
    bool blames_none = false;      // `job` shows the failed process as if it ran on
  };
  // For a process that is held at its crash or its exit. It may add to `failed`.
  Report on_failure(ProcessStacks& failed, Failure failure, const Tracees& tracees);

  void on_end(int pid, const Death& death);
  // Adds the ranks that have ended to a reading of those that are still in the same job.
  void add_ended(std::vector<ProcessStacks>& processes) const;

 private:
  struct Member {
    ProcessStacks last_seen;
    Clock::time_point at;
  };
  struct Departure {
    int pid = 0;
    JobReading job;
    Clock::time_point at;
    bool is_ending = false;  // the process is failing, or Python is shutting down
  };

  std::optional<JobReading> read_others(int pid, const Tracees& tracees, bool spares_memory);
  void complete_reading(JobReading& job, ProcessStacks& subject) const;
  std::string remark_on(const JobReading& job, const ProcessStacks& failed) const;
  bool is_in_group(const ProcessStacks& process) const;
  bool is_member(ProcessStacks& failed) const;
  bool follows_report(int pid) const;
  bool departure_explains(int pid) const;
  Report report_departure(ProcessStacks& failed, Failure failure);
  Report report_now(ProcessStacks& failed, Failure failure, const Tracees& tracees);
  void remember(const JobReading& job, Clock::duration quiet);

  JobReader& reader_;
  SiblingTasks siblings_;
  std::map<int, Member> members_;     // the live ranks that have left a group, or have failed
  std::vector<ProcessStacks> ended_;  // the latest ranks to end
  std::optional<Departure> departure_;
  std::map<int, Clock::time_point> quiet_until_;  // by pid: a failure before then is a consequence
  std::set<int> shown_;                           // those of them that a report has shown waiting
  std::set<int> left_failing_;   // the live ranks that have left a group because of an exception
  Clock::time_point next_look_;  // at a departure without an exception
  Clock::duration look_delay_ = std::chrono::seconds(1);  // doubles with each use
};

}  // namespace pyext::run
