#pragma once

#include <vector>

#include "inspect/diagnose/ranks/rank_table.h"

namespace pyext::diagnose::ranks {

// The reported ranks of one distributed job.
struct Job {
  int world_size = 0;
  std::vector<const Rank*> ranks;  // by rising numbers, and each number once
  // The numbers that several processes have. If there are any, these are not the ranks of one job.
  std::vector<int> contested;
  bool spans_hosts = false;

  const Rank* find(int number) const;  // null if it has no report
  // Those of `members` that have a report. An empty list stands for the whole job.
  std::vector<const Rank*> reported(const RankList& members) const;
};

// One host can run several jobs, and each has a rank 0. This tells them apart, and keeps only the
// latest report of a process. It leaves out a job in which no rank has a process group.
std::vector<Job> find_jobs(const RankTable& table);

}  // namespace pyext::diagnose::ranks
