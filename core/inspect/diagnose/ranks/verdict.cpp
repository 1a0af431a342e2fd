#include "inspect/diagnose/ranks/verdict.h"

#include <algorithm>

#include "inspect/diagnose/ranks/absences.h"
#include "inspect/diagnose/ranks/cycles.h"
#include "inspect/diagnose/ranks/mismatches.h"
#include "inspect/diagnose/ranks/rank_text.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace ranks {
namespace {

constexpr size_t kMostFindingsOfAllJobs = 32;

RankFinding contested_ranks(const Job& job) {
  return {{.kind = "ranks_ambiguous",
           .cause = fmt::format("There is no verdict, as {} more than one process.",
                                named(job.contested, "has", "each have")),
           .remedy = "These are the reports of several jobs, or of several starts of one. Give "
                     "pyext those of one, as `pyext dump --children PID` does."}};
}

bool may_have_killed(const Mismatch& mismatch, const Rank& rank) {
  return rank.end && rank.end->kind != End::Kind::kViolent &&
         (mismatch.is_pending || rank.membership(mismatch.group)->last_issued == mismatch.sequence);
}

// A cycle that is only a guess may come from a wait that is really for one of these causes.
bool follows_from(const RankFinding& cycle, const std::vector<RankFinding>& causes) {
  return cycle.finding.is_guess && std::ranges::any_of(causes, [&](const RankFinding& cause) {
           return std::ranges::binary_search(cause.waiting, cycle.ranks[0]);
         });
}

std::vector<RankFinding> judge_job(const RankTable& table, const Job& job, double hang_seconds) {
  if (!job.contested.empty()) return {contested_ranks(job)};
  const std::vector<Mismatch> mismatches = find_mismatches(job);
  StuckGroups stuck;
  std::set<const Rank*> explained;
  for (const Mismatch& each : mismatches) {
    if (each.is_pending && each.sequence) stuck[each.group] = *each.sequence;
    for (const Mismatch::Side& side : each.sides) {
      std::ranges::copy_if(side.ranks, std::inserter(explained, explained.end()),
                           [&](const Rank* rank) { return may_have_killed(each, *rank); });
    }
  }
  const RankWaits waits(job, stuck);
  const Absences absences(table, job, waits, hang_seconds);
  std::vector<RankFinding> findings = absences.deaths(explained);
  const auto append = [&](std::vector<RankFinding> more) {
    std::ranges::move(more, std::back_inserter(findings));
  };
  if (auto vanished = absences.vanished()) findings.push_back(std::move(*vanished));
  const bool has_death = !findings.empty();
  std::vector<RankFinding> past_mismatches;
  for (const Mismatch& each :
       std::span(mismatches).first(std::min(mismatches.size(), kMostFindings))) {
    (each.is_pending || !explained.empty() ? findings : past_mismatches)
        .push_back(describe_mismatch(each, job, waits));
  }
  // At any moment some rank of a healthy job is a little late. Beside a death, that says nothing.
  std::vector<RankFinding> late = absences.late();
  if (has_death || !explained.empty())
    std::erase_if(late, [](const RankFinding& each) { return !each.is_hang; });
  std::vector<RankFinding> cycles = describe_cycles(job, waits, hang_seconds);
  std::erase_if(cycles, [&](const RankFinding& each) {
    return follows_from(each, late) || follows_from(each, findings);
  });
  append(std::move(cycles));
  append(std::move(late));
  append(std::move(past_mismatches));
  if (auto remainder = findings.empty() ? absences.remainder() : std::nullopt)
    findings.push_back(std::move(*remainder));
  return findings;
}

}  // namespace
}  // namespace ranks

JobVerdict::JobVerdict(double hang_seconds)
    : hang_seconds_(hang_seconds), table_(std::make_unique<ranks::RankTable>()) {}

JobVerdict::~JobVerdict() = default;

void JobVerdict::add(const ProcessStacks& process) {
  table_->add(process);
}

std::vector<RankFinding> JobVerdict::findings() const {
  std::vector<RankFinding> all;
  table_->identify_former_groups();
  const std::vector<ranks::Job> jobs = ranks::find_jobs(*table_);
  size_t judged = 0;
  for (const ranks::Job& job : jobs) {
    if (all.size() >= ranks::kMostFindingsOfAllJobs) {
      all.back().finding.evidence.push_back(
          fmt::format("{} not judged.", count_of(jobs.size() - judged, "further job") +
                                            (jobs.size() - judged == 1 ? " was" : " were")));
      break;
    }
    ++judged;
    for (RankFinding& each : ranks::judge_job(*table_, job, hang_seconds_)) {
      const ranks::Rank& first = *job.ranks[0];
      if (jobs.size() > 1) {
        each.finding.evidence.push_back(
            fmt::format("This is the job whose rank {} is process {}{}.", first.number, first.pid,
                        first.host->empty() ? "" : " on " + *first.host));
      }
      all.push_back(std::move(each));
    }
  }
  return all;
}

}  // namespace pyext::diagnose
