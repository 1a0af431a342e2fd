#include "inspect/diagnose/ranks/cycle_suspects.h"

#include <algorithm>

#include "inspect/diagnose/ranks/rank_text.h"

namespace pyext::diagnose::ranks {
namespace {

// Each one costs a pass over the job.
constexpr size_t kMostLinksTried = 16;

const SourcePlace* line_of(const Link& link) {
  return &link.waiters[0]->place();
}

// The groups in which the rank has lately issued a collective from that line.
std::vector<const Group*> groups_used_at(const Rank& rank, const SourcePlace* place) {
  std::vector<const Group*> groups;
  const auto is_from_there = [&](const Collective& each) { return each.call->place == place; };
  for (const Membership& each : rank.memberships) {
    if (std::ranges::any_of(*each.history, is_from_there)) groups.push_back(each.group);
  }
  return groups;
}

bool knows_finished_collectives(const Rank* rank) {
  return std::ranges::any_of(rank->memberships, [](const Membership& each) {
    return !std::ranges::all_of(*each.history, &Collective::is_pending);
  });
}

std::vector<const Rank*> waiting_in(const Link& link) {
  std::vector<const Rank*> ranks(link.waiters.size());
  std::ranges::transform(link.waiters, ranks.begin(), &Waiter::rank);
  return ranks;
}

// Whether a minority waits at a line from which no other rank has issued anything.
bool is_own_way(const Link& link, const Job& job) {
  const Meeting& meeting = *link.meeting;
  if (meeting.kind != Meeting::Kind::kCollective || 2 * meeting.waiters.size() >= job.ranks.size())
    return false;
  const auto users = std::ranges::count_if(
      job.ranks, [&](const Rank* rank) { return !groups_used_at(*rank, line_of(link)).empty(); });
  return std::cmp_equal(users, meeting.waiters.size());
}

// Null unless exactly one of the links is such a way.
const Link* only_own_way(std::span<const Link> links, const Job& job) {
  if (links.size() > kMostLinksTried) return nullptr;
  const Link* found = nullptr;
  for (const Link& link : links) {
    if (is_own_way(link, job) && std::exchange(found, &link)) return nullptr;
  }
  return found;
}

// The group that the missing rank has used at the line at which the others wait; null if none.
const Group* wrong_group(const Link& link) {
  if (link.meeting->kind != Meeting::Kind::kCollective) return nullptr;
  std::vector<const Group*> others = groups_used_at(*link.missing[0], line_of(link));
  std::erase(others, link.meeting->group);
  const bool line_has_one_group = groups_used_at(*link.waiters[0]->rank, line_of(link)).size() == 1;
  return others.size() == 1 && line_has_one_group ? others[0] : nullptr;
}

}  // namespace

std::vector<Link> links_of(const RankWaits::Cycle& cycle) {
  const auto is_inside = [&](const Rank* rank) {
    return std::ranges::binary_search(cycle.ranks, rank->number);
  };
  std::vector<Link> links;
  for (const Meeting* meeting : cycle.meetings) {
    Link link{meeting};
    for (const Waiter& waiter : meeting->waiters) {
      if (is_inside(waiter.rank)) link.waiters.push_back(&waiter);
    }
    std::ranges::copy_if(meeting->missing, std::back_inserter(link.missing), is_inside);
    if (!link.waiters.empty()) links.push_back(std::move(link));
  }
  std::ranges::sort(links, {}, [](const Link& link) {
    return std::tuple(link.meeting->progress, SIZE_MAX - link.meeting->waiters.size(),
                      link.waiters[0]->rank->number);
  });
  return links;
}

Suspicion find_suspects(const std::vector<Link>& links, const Job& job) {
  const Link& first = links[0];
  const Meeting& meeting = *first.meeting;
  const std::span<const Link> earliest(links.begin(),
                                       std::ranges::find_if(links, [&](const Link& link) {
                                         return link.meeting->progress != meeting.progress;
                                       }));
  const bool has_history = std::ranges::any_of(job.ranks, knows_finished_collectives);
  if (const Link* own = has_history ? only_own_way(earliest, job) : nullptr) {
    return {
        waiting_in(*own),
        fmt::format("only {} issued a collective{}",
                    named(own->meeting->waiting_ranks(), "has", "have"), at_line(*line_of(*own))),
        own, line_of(*own)};
  }
  const bool is_tied =
      earliest.size() > 1 && earliest[1].meeting->waiters.size() == meeting.waiters.size();
  if (is_tied || first.missing.empty()) return {.link = &first, .place = line_of(first)};

  const std::vector<int> absent = numbers_of(first.missing);
  const std::string line = at_line(*line_of(first));
  if (const Group* used = wrong_group(first)) {
    return {first.missing,
            fmt::format("{} used {}{}, where {} used {}", named(absent), group_text(*used), line,
                        named(meeting.waiting_ranks()), group_text(*meeting.group)),
            &first, line_of(first), used};
  }
  const std::string skipped = fmt::format("{} gone on without {}{}", named(absent, "has", "have"),
                                          meeting_text(meeting), line);
  const bool shows_majority = has_history && meeting.kind == Meeting::Kind::kCollective;
  if (shows_majority || meeting.waiters.size() > meeting.missing.size())
    return {first.missing, skipped, &first, first.missing[0]->place};
  std::vector<const Rank*> both = waiting_in(first);
  std::ranges::copy(first.missing, std::back_inserter(both));
  return {both,
          fmt::format("{} in {}{} by mistake, or that {} left out the matching call",
                      named(meeting.waiting_ranks(), "waits", "wait"), meeting_text(meeting), line,
                      named(absent, "has", "have")),
          &first, line_of(first)};
}

}  // namespace pyext::diagnose::ranks
