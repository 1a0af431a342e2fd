#include "inspect/diagnose/ranks/rank_waits.h"

#include <algorithm>
#include <array>

#include "inspect/diagnose/hangs/wait_graph.h"

namespace pyext::diagnose::ranks {
namespace {

// No collective gives up sooner, and the clocks of a cluster's hosts differ by less.
constexpr double kShortestTimeout = 1;
constexpr double kShortestTimeoutAcrossHosts = 10;

int node_of_meeting(size_t index) {
  return -1 - static_cast<int>(index);
}

// The number of its last collective in the group. A rank that lacks the group has issued none.
std::optional<uint64_t> progress_in(const Rank& rank, const Group* group) {
  const Membership* membership = rank.membership(group);
  return membership ? membership->last_issued : 0;
}

uint64_t total_issued(const Rank& rank) {
  uint64_t total = 0;
  for (const Membership& each : rank.memberships) total += each.last_issued.value_or(0);
  return total;
}

// A rank that a timeout or a launcher has ended still shows what it was waiting for.
bool is_lost(const Rank& rank) {
  return rank.end && rank.end->kind == End::Kind::kViolent;
}

// Whether a device starts the group's pending work only after that of another group.
bool is_queued_behind(const Rank& rank, const Membership& membership) {
  const auto is_on_device = [](const Membership& each) {
    return each.group->queues_on_device && each.issued && each.current()->is_pending();
  };
  return is_on_device(membership) &&
         std::ranges::any_of(rank.memberships, [&](const Membership& other) {
           return is_on_device(other) && other.issued < membership.issued;
         });
}

// A group in which a collective has finished is an earlier one of the same name.
bool has_joined(const Rank& rank, const Group& made) {
  return std::ranges::any_of(rank.memberships, [&](const Membership& each) {
    const bool is_used =
        each.last_issued > 0U && (each.history->empty() || !each.history->front().is_pending());
    return !is_used && each.group->name == made.name &&
           (made.members.empty() || each.group->members == made.members);
  });
}

}  // namespace

bool needs_every_member(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"all_reduce", "all_gather", "reduce_scatter", "barrier", "monitored_barrier"});
  return std::ranges::count(kNames, name) > 0;
}

const Transfer* counterpart(const Rank& rank, const Transfer& transfer, const Rank& peer) {
  const Call& call = *transfer.call;
  const auto found = std::ranges::find_if(peer.transfers, [&](const Transfer& other) {
    return other.group == transfer.group && other.call->kind != call.kind &&
           other.call->peer.value_or(rank.number) == rank.number &&
           (!call.tag || !other.call->tag || call.tag == other.call->tag);
  });
  return found == peer.transfers.end() ? nullptr : &*found;
}

std::optional<double> Waiter::seconds() const {
  if (!since || !rank->time) return std::nullopt;
  return std::max(*rank->time - *since, 0.0);
}

const SourcePlace& Waiter::place() const {
  return call && !call->place->file.empty() ? *call->place : *rank->place;
}

const Waiter& Meeting::first_waiter() const {
  return *std::ranges::max_element(waiters, {}, &Waiter::seconds);
}

std::vector<int> Meeting::waiting_ranks() const {
  std::vector<int> numbers;
  numbers.reserve(waiters.size());
  for (const Waiter& waiter : waiters) numbers.push_back(waiter.rank->number);
  return numbers;
}

struct RankWaits::Candidate {
  Meeting::Kind kind = Meeting::Kind::kCollective;
  const Group* group = nullptr;
  uint64_t sequence = 0;
  Waiter waiter;
};

RankWaits::RankWaits(const Job& job, const StuckGroups& stuck)
    : job_(job), all_are_stopped_(std::ranges::all_of(job.ranks, [](const Rank* rank) {
        return rank->suspension != Suspension::kNone;
      })) {
  for (const Rank* rank : job.ranks) {
    for (const Membership& each : rank->memberships) {
      const Rank*& last = last_members_[each.group];
      if (each.last_issued && (!last || each.last_issued < progress_in(*last, each.group)))
        last = rank;
    }
  }
  std::vector<Candidate> all;
  for (const Rank* rank : job.ranks) {
    if (!is_lost(*rank) && !is_stopped(*rank))
      std::ranges::copy(candidates_of(*rank), std::back_inserter(all));
  }
  const auto holds_up = [](const Candidate& each) { return each.waiter.holds_up; };
  // If no rank is seen to wait, the ranks may be polling their pending operations.
  if (std::ranges::any_of(all, holds_up)) std::erase_if(all, std::not_fn(holds_up));
  const auto by_value = [](const Group* a, const Group* b) { return a != b && *a < *b; };
  std::map<const Group*, std::vector<Candidate>, decltype(by_value)> by_group;
  for (const Candidate& each : all) {
    if (holds_up(each)) held_up_.insert(each.waiter.rank);
    if (each.kind == Meeting::Kind::kTransfer) {
      add_transfer(each);
    } else {
      by_group[each.group].push_back(each);
    }
  }
  for (const auto& [group, waits] : by_group) {
    if (waits[0].kind == Meeting::Kind::kRendezvous) {
      add_rendezvous(group, waits);
    } else {
      add_collectives(group, waits, stuck);
    }
  }
  link();
}

bool RankWaits::is_stopped(const Rank& rank) const {
  return !all_are_stopped_ && !rank.end && rank.suspension != Suspension::kNone;
}

// A collective that has timed out may be recorded like one that has succeeded. But it cannot have
// succeeded if a member that was read later has not issued it.
bool RankWaits::has_failed(const Rank& rank, const Membership& membership) const {
  const Collective& last = *membership.current();
  if (last.state == Operation::State::kFailed) return true;
  const Rank* member = last_members_.at(membership.group);
  const bool is_gone = rank.end || rank.has_left;
  const bool needs_member =
      needs_every_member(last.call->name) || (is_gone && last.call->name.empty());
  if (!member || !needs_member || progress_in(*member, membership.group) >= last.sequence)
    return false;
  if (member->end) return true;
  if (!rank.time || !member->time) return false;
  const bool same_host = member->host == rank.host;
  const double shortest = same_host ? kShortestTimeout : kShortestTimeoutAcrossHosts;
  // The ranks that are read at a death all stand still, so their order does not matter.
  if (is_gone) return *member->time > *rank.time - shortest;
  return *member->time > *rank.time + (same_host ? 0 : shortest) && membership.issued &&
         *member->time > *membership.issued + shortest;
}

std::vector<RankWaits::Candidate> RankWaits::candidates_of(const Rank& rank) const {
  using enum Meeting::Kind;
  std::vector<Candidate> found;
  for (const Membership& each : rank.memberships) {
    const Collective* current = each.current();
    if (!current || is_queued_behind(rank, each)) continue;
    const bool has_given_up = !current->is_pending();
    if (has_given_up && !has_failed(rank, each)) continue;
    const bool on_device = each.group->queues_on_device;
    found.push_back({kCollective,
                     each.group,
                     current->sequence,
                     {&rank, current->call, each.issued, each.is_awaited && !on_device,
                      has_given_up, each.is_awaited || on_device || has_given_up}});
  }
  for (const Transfer& each : rank.transfers) {
    const bool on_device = each.group->queues_on_device;
    if (!each.call->peer) continue;
    found.push_back({kTransfer,
                     each.group,
                     0,
                     {&rank, each.call, each.issued, each.is_awaited && !on_device, false,
                      each.is_awaited || on_device}});
  }
  if (rank.joins) found.push_back({kRendezvous, rank.joins, 0, {&rank, nullptr, {}, true}});
  return found;
}

void RankWaits::add_collectives(const Group* group, const std::vector<Candidate>& waits,
                                const StuckGroups& stuck) {
  std::map<uint64_t, Meeting> by_sequence;
  for (const Candidate& each : waits) {
    by_sequence.try_emplace(each.sequence, Meeting{each.kind, group, each.sequence})
        .first->second.waiters.push_back(each.waiter);
  }
  const std::vector<const Rank*> members = job_.reported(group->members);
  bool lacks_reports = members.size() < group->members.size();
  for (const Rank* member : members) {
    const Membership* membership = member->membership(group);
    std::optional<uint64_t> reached = progress_in(*member, group);
    const Collective* current = membership ? membership->current() : nullptr;
    if (current && current->is_pending() &&
        (is_lost(*member) || is_stopped(*member) || is_queued_behind(*member, *membership)))
      reached = std::max<uint64_t>(current->sequence, 1) - 1;
    lacks_reports = lacks_reports || !reached;
    const auto first_missed = reached ? by_sequence.upper_bound(*reached) : by_sequence.end();
    if (first_missed != by_sequence.end()) first_missed->second.missing.push_back(member);
  }
  const auto mismatch = stuck.find(group);
  std::optional<size_t> earlier;
  for (auto& [sequence, meeting] : by_sequence) {
    meeting.lacks_reports = lacks_reports;
    meeting.earlier = std::exchange(earlier, meetings_.size());
    if (mismatch != stuck.end() && sequence >= mismatch->second) {
      meeting.missing.clear();
      meeting.earlier.reset();
      meeting.lacks_reports = false;
    }
    meetings_.push_back(std::move(meeting));
  }
}

void RankWaits::add_transfer(const Candidate& wait) {
  Meeting meeting{wait.kind, wait.group, 0, {wait.waiter}};
  const Rank* peer = job_.find(wait.waiter.call->peer.value_or(-1));
  meeting.lacks_reports = !peer;
  if (peer && (is_lost(*peer) || is_stopped(*peer) ||
               !counterpart(*wait.waiter.rank, {wait.group, wait.waiter.call}, *peer)))
    meeting.missing = {peer};
  meetings_.push_back(std::move(meeting));
}

void RankWaits::add_rendezvous(const Group* group, const std::vector<Candidate>& waits) {
  Meeting meeting{Meeting::Kind::kRendezvous, group};
  for (const Candidate& each : waits) meeting.waiters.push_back(each.waiter);
  const std::vector<const Rank*> members = job_.reported(group->members);
  meeting.lacks_reports =
      members.size() <
      (group->members.empty() ? static_cast<size_t>(job_.world_size) : group->members.size());
  std::ranges::copy_if(members, std::back_inserter(meeting.missing), [&](const Rank* member) {
    const bool is_in_it = member->joins == group && !is_lost(*member) && !is_stopped(*member);
    return !is_in_it && !has_joined(*member, *group);
  });
  meetings_.push_back(std::move(meeting));
}

void RankWaits::link() {
  for (size_t index = 0; index < meetings_.size(); ++index) {
    Meeting& meeting = meetings_[index];
    for (const Waiter& waiter : meeting.waiters)
      meeting.progress = std::min(meeting.progress, total_issued(*waiter.rank));
    const int node = node_of_meeting(index);
    awaited_by_[node] = meeting.waiting_ranks();
    for (const Rank* rank : meeting.missing) awaited_by_[rank->number].push_back(node);
    if (meeting.earlier) awaited_by_[node_of_meeting(*meeting.earlier)].push_back(node);
  }
}

// A meeting needs all who are missing, so every cycle is stuck, whatever else it waits for.
std::vector<RankWaits::Cycle> RankWaits::cycles() const {
  std::vector<Cycle> found;
  for (const std::vector<int>& nodes : connected_parts(awaited_by_)) {
    if (nodes.size() < 2) continue;
    Cycle cycle;
    for (const int node : nodes) {
      if (node >= 0) {
        cycle.ranks.push_back(node);
      } else {
        cycle.meetings.push_back(&meetings_[static_cast<size_t>(-1 - node)]);
      }
    }
    const auto is_held_up = [&](int number) { return only_waits(*job_.find(number)); };
    if (std::ranges::all_of(cycle.ranks, is_held_up)) found.push_back(std::move(cycle));
  }
  std::ranges::sort(found, {}, &Cycle::ranks);
  return found;
}

std::vector<int> RankWaits::waiting_for(const std::vector<int>& ranks) const {
  std::set<int> seen;
  for (const int rank : ranks) explore(awaited_by_, rank, seen);
  for (const int rank : ranks) seen.erase(rank);
  return {seen.lower_bound(0), seen.end()};
}

}  // namespace pyext::diagnose::ranks
