#pragma once

#include <memory>
#include <vector>

#include "inspect/stack/stack.h"

// Names the rank that holds up a distributed job.
//
//   JobVerdict verdict;
//   for (const ProcessStacks& process : processes) verdict.add(process);
//   for (const RankFinding& each : verdict.findings()) show(each.finding);
//
// rank_table.h keeps a few bytes of each process, jobs.h tells the jobs apart, and rank_waits.h
// finds who waits for whom. mismatches.h, cycles.h and absences.h each look for one kind of first
// cause.
namespace pyext::diagnose {

// A wait that has lasted so long is a hang. It is half of the usual timeout of a collective.
inline constexpr double kDefaultHangSeconds = 300;

struct RankFinding {
  Finding finding;           // its `pids` are those of the suspects
  std::vector<int> ranks;    // the suspects; none if the evidence blames no rank
  std::vector<int> waiting;  // the ranks that only wait for them, directly or not
  bool is_hang = false;      // false if the job may only be slow
};

namespace ranks {
class RankTable;
}

class JobVerdict {
 public:
  explicit JobVerdict(double hang_seconds = kDefaultHangSeconds);
  ~JobVerdict();
  JobVerdict(const JobVerdict&) = delete;
  JobVerdict& operator=(const JobVerdict&) = delete;

  // Reads all of a process but its native frames, its variables and its suspended stacks.
  void add(const ProcessStacks& process);
  // The first causes, the most certain first. Empty if no rank waits for another or has died.
  std::vector<RankFinding> findings() const;

 private:
  double hang_seconds_;
  std::unique_ptr<ranks::RankTable> table_;
};

}  // namespace pyext::diagnose
