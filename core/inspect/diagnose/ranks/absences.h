#pragma once

#include <optional>
#include <vector>

#include "inspect/diagnose/ranks/rank_waits.h"
#include "inspect/diagnose/ranks/verdict.h"

// The ends of the chains of waits: ranks that others wait for, and that wait for no rank.
namespace pyext::diagnose::ranks {

class Absences {
 public:
  Absences(const RankTable& table, const Job& job, const RankWaits& waits, double hang_seconds);

  // The ranks that died first, except those that `explained` covers or that gave up on another.
  std::vector<RankFinding> deaths(const std::set<const Rank*>& explained) const;
  // Ranks that have no report, and whose workers have outlived them.
  std::optional<RankFinding> vanished() const;
  // Living ranks, those alike in one finding, with the longest wait first.
  std::vector<RankFinding> late() const;
  // For a job with no other finding: the ranks that have no report, or else that all have arrived.
  std::optional<RankFinding> remainder() const;

 private:
  struct Missed {
    std::vector<const Meeting*> meetings;  // in the order in which the rank would come to them
    const Meeting* oldest = nullptr;
    std::optional<double> seconds;  // of the longest wait in that one
  };

  const Worker* worker_of(const Rank& rank) const;
  std::vector<int> unreported() const;
  void add_waiters(RankFinding& found, const std::vector<const Meeting*>& meetings,
                   std::vector<int> suspects) const;
  void judge_age(RankFinding& found, const Meeting& meeting, bool is_certain) const;
  RankFinding describe_late(const std::vector<const Rank*>& ranks) const;
  RankFinding describe_death(const std::vector<const Rank*>& ranks) const;

  const RankTable& table_;
  const Job& job_;
  const RankWaits& waits_;
  double hang_seconds_;
  std::map<const Rank*, Missed> missed_;
  std::map<std::pair<const std::string*, int>, const Worker*> awaited_workers_;  // host and pid
};

}  // namespace pyext::diagnose::ranks
