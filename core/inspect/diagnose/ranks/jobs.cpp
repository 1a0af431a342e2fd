#include "inspect/diagnose/ranks/jobs.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace pyext::diagnose::ranks {
namespace {

using Claims = std::vector<const Rank*>;

// Of two reports of one number: whether `rank` says more than `other`, or is the later one.
bool supersedes(const Rank& rank, const Rank& other) {
  return std::tuple(rank.end != nullptr, rank.has_state(), rank.time) >=
         std::tuple(other.end != nullptr, other.has_state(), other.time);
}

// A process without a state has only inherited its rank, if one with a state has the same.
Job settle(int world_size, Claims claims) {
  std::ranges::stable_sort(claims, {}, &Rank::number);
  Job job{world_size};
  for (const Rank* rank : claims) {
    job.spans_hosts = job.spans_hosts || rank->host != claims[0]->host;
    if (job.ranks.empty() || job.ranks.back()->number != rank->number) {
      job.ranks.push_back(rank);
      continue;
    }
    const Rank*& kept = job.ranks.back();
    const bool is_same_process = kept->pid == rank->pid && kept->host == rank->host;
    if (!is_same_process && kept->has_state() != rank->has_state()) {
      if (rank->has_state()) kept = rank;
      continue;
    }
    if (!is_same_process && kept->has_state()) job.contested.push_back(rank->number);
    if (supersedes(*rank, *kept)) kept = rank;
  }
  return job;
}

// Nothing unless the children of each parent are a whole job.
std::vector<Job> split_by_parent(int world_size, const Claims& claims) {
  std::map<std::pair<std::string_view, int>, Claims> families;
  for (const Rank* rank : claims) {
    if (rank->has_state()) families[{*rank->host, rank->parent}].push_back(rank);
  }
  std::vector<Job> jobs;
  for (auto& [parent, family] : families) {
    const Job& job = jobs.emplace_back(settle(world_size, std::move(family)));
    if (!job.contested.empty() || job.ranks.size() != static_cast<size_t>(world_size)) return {};
  }
  return jobs;
}

using JobKey = std::pair<int, std::string_view>;

// A rank without a state has its job's name only from the environment, which may give another name
// than the state does. So it belongs to the only job of its size, whatever that is called.
Claims* job_for_stateless(std::map<JobKey, Claims>& jobs, const Rank& rank) {
  if (const auto same = jobs.find({rank.world_size, *rank.job}); same != jobs.end())
    return &same->second;
  if (rank.world_size == 0) return jobs.size() == 1 ? &jobs.begin()->second : nullptr;
  const auto first = jobs.lower_bound({rank.world_size, ""});
  const auto end = jobs.lower_bound({rank.world_size + 1, ""});
  return first != end && std::next(first) == end ? &first->second : nullptr;
}

}  // namespace

const Rank* Job::find(int number) const {
  const auto found = std::ranges::lower_bound(ranks, number, {}, &Rank::number);
  return found != ranks.end() && (*found)->number == number ? *found : nullptr;
}

std::vector<const Rank*> Job::reported(const RankList& members) const {
  if (members.empty()) return ranks;
  std::vector<const Rank*> found;
  if (members.size() > ranks.size()) {
    std::ranges::copy_if(ranks, std::back_inserter(found),
                         [&](const Rank* rank) { return members.contains(rank->number); });
    return found;
  }
  for (const int number : members.ranks()) {
    if (const Rank* rank = find(number)) found.push_back(rank);
  }
  return found;
}

std::vector<Job> find_jobs(const RankTable& table) {
  std::map<JobKey, Claims> claims;
  for (const Rank& rank : table.ranks()) {
    if (rank.has_state()) claims[{rank.world_size, *rank.job}].push_back(&rank);
  }
  for (const Rank& rank : table.ranks()) {
    if (Claims* job = rank.has_state() ? nullptr : job_for_stateless(claims, rank))
      job->push_back(&rank);
  }
  std::vector<Job> jobs;
  for (const auto& [key, ranks] : claims) {
    Job job = settle(key.first, ranks);
    std::vector<Job> parts;
    if (!job.contested.empty()) parts = split_by_parent(key.first, ranks);
    if (parts.empty()) parts.push_back(std::move(job));
    std::ranges::move(parts, std::back_inserter(jobs));
  }
  return jobs;
}

}  // namespace pyext::diagnose::ranks
