#include "inspect/diagnose/ranks/cycles.h"

#include <algorithm>
#include <cmath>

#include "inspect/diagnose/ranks/rank_text.h"
#include "support/text.h"

namespace pyext::diagnose::ranks {
namespace {

constexpr size_t kMostWaitsShown = 8;
// Data that is on its way ends a wait within this time, plus the time for its elements.
constexpr double kDeliverySeconds = 1;
constexpr double kFewestElementsPerSecond = 250'000;
constexpr double kClockDifferenceSeconds = 5;

enum class Certainty : uint8_t { kRefuted, kPossible, kCertain };

// The waits of one cycle, without those of ranks that merely hang on it.
struct Link {
  const Meeting* meeting = nullptr;
  std::vector<const Waiter*> waiters;
  std::vector<const Rank*> missing;
  uint64_t progress = 0;  // how many collectives its waiters have issued in all, at least
};

uint64_t total_issued(const Rank& rank) {
  uint64_t total = 0;
  for (const Membership& each : rank.memberships) total += each.last_issued.value_or(0);
  return total;
}

// The one that is furthest behind comes first, and among those the one with the most waiters.
std::vector<Link> links_of(const RankWaits::Cycle& cycle) {
  const auto is_inside = [&](const Rank* rank) {
    return std::ranges::binary_search(cycle.ranks, rank->number);
  };
  std::vector<Link> links;
  for (const Meeting* meeting : cycle.meetings) {
    Link link{.meeting = meeting, .progress = UINT64_MAX};
    for (const Waiter& waiter : meeting->waiters) {
      if (!is_inside(waiter.rank)) continue;
      link.waiters.push_back(&waiter);
      link.progress = std::min(link.progress, total_issued(*waiter.rank));
    }
    std::ranges::copy_if(meeting->missing, std::back_inserter(link.missing), is_inside);
    if (!link.waiters.empty()) links.push_back(std::move(link));
  }
  std::ranges::sort(links, {}, [](const Link& link) {
    return std::tuple(link.progress, SIZE_MAX - link.meeting->waiters.size(),
                      link.waiters[0]->rank->number);
  });
  return links;
}

// For how long all of the waits were under way at once. It is negative if they never were.
std::optional<double> time_together(const std::vector<Link>& links) {
  double last_start = -HUGE_VAL;
  double first_look = HUGE_VAL;
  for (const Link& link : links) {
    for (const Waiter* waiter : link.waiters) {
      if (!waiter->since || !waiter->rank->time) return std::nullopt;
      last_start = std::max(last_start, *waiter->since);
      first_look = std::min(first_look, *waiter->rank->time);
    }
  }
  return first_look - last_start;
}

double seconds_to_deliver(const Call& call) {
  double elements = 0;
  for (const Operand& operand : call.inputs.empty() ? call.outputs : call.inputs) {
    double count = 1;
    for (const int64_t size : operand.sizes) count *= static_cast<double>(size);
    elements += count;
  }
  return kDeliverySeconds + elements / kFewestElementsPerSecond;
}

// Take collectives that need every member. Each rank issues what the next one waits for only after
// its own wait, so none can be first, whenever each was read. Other waits can end without the
// missing rank, or have no numbers. Those count only if all have lasted together.
Certainty certainty_of(const std::vector<Link>& links, const Job& job) {
  bool are_blocked = true;
  bool need_every_member = true;
  double needed = kDeliverySeconds;
  for (const Link& link : links) {
    for (const Waiter* waiter : link.waiters) {
      are_blocked = are_blocked && (waiter->is_blocked || waiter->has_given_up) &&
                    !waiter->rank->has_other_threads;
      if (waiter->call && needs_every_member(waiter->call->name)) continue;
      need_every_member = false;
      if (waiter->call) needed = std::max(needed, seconds_to_deliver(*waiter->call));
      // The wait might be for one of those outside the cycle alone.
      are_blocked = are_blocked && link.missing.size() == link.meeting->missing.size();
    }
  }
  if (are_blocked && need_every_member) return Certainty::kCertain;
  const std::optional<double> together = time_together(links);
  if (!together) return Certainty::kPossible;
  const double clocks = job.spans_hosts() ? kClockDifferenceSeconds : 0;
  if (are_blocked && *together > needed + clocks) return Certainty::kCertain;
  return *together > (are_blocked ? 0 : kDeliverySeconds) ? Certainty::kPossible
                                                          : Certainty::kRefuted;
}

// The groups in which the rank has lately issued a collective from that line.
std::vector<const Group*> groups_used_at(const Rank& rank, const SourcePlace* place) {
  std::vector<const Group*> groups;
  if (place->file.empty()) return groups;
  const auto is_from_there = [&](const Collective& each) { return each.call->place == place; };
  for (const Membership& each : rank.memberships) {
    if (std::ranges::any_of(*each.history, is_from_there)) groups.push_back(each.group);
  }
  return groups;
}

std::vector<const Rank*> waiting_in(const Link& link) {
  std::vector<const Rank*> ranks(link.waiters.size());
  std::ranges::transform(link.waiters, ranks.begin(), &Waiter::rank);
  return ranks;
}

// A cycle has no first cause in itself. But all ranks run one program, so the wait that is furthest
// behind is where they parted, and the majority shows what that program is.
struct Suspicion {
  std::vector<const Rank*> ranks;  // none if nothing sets any apart
  std::string reason;
  const SourcePlace* place = nullptr;
  const Group* wrong_group = nullptr;
};

Suspicion suspect_in_collective(const Link& first, const Job& job) {
  const Meeting& meeting = *first.meeting;
  const SourcePlace* place = first.waiters[0]->call->place;
  const Rank& absent = *first.missing[0];
  const std::vector<int> absent_numbers = numbers_of(first.missing);
  std::vector<const Group*> others = groups_used_at(absent, place);
  std::erase(others, meeting.group);
  if (others.size() == 1 && groups_used_at(*first.waiters[0]->rank, place).size() == 1) {
    return {first.missing,
            fmt::format("{} used {}{}, where {} used {}", named(absent_numbers),
                        group_text(*others[0]), at_line(*place), named(meeting.waiting_ranks()),
                        group_text(*meeting.group)),
            place, others[0]};
  }
  const auto users = static_cast<size_t>(std::ranges::count_if(
      job.ranks, [&](const Rank* rank) { return !groups_used_at(*rank, place).empty(); }));
  if (users == meeting.waiters.size() && 2 * users < job.ranks.size()) {
    return {waiting_in(first),
            fmt::format("only {} issued a collective{}",
                        named(meeting.waiting_ranks(), "has", "have"), at_line(*place)),
            place};
  }
  return {first.missing,
          fmt::format("{} gone on without the {}{}", named(absent_numbers, "has", "have"),
                      call_text(*first.waiters[0]->call), at_line(*place)),
          absent.place};
}

Suspicion find_suspects(const std::vector<Link>& links, const Job& job) {
  const Link& first = links[0];
  const bool is_tied = links.size() > 1 && links[1].progress == first.progress &&
                       links[1].meeting->waiters.size() == first.meeting->waiters.size();
  if (is_tied || first.missing.empty()) return {};
  if (first.meeting->kind == Meeting::Kind::kCollective) return suspect_in_collective(first, job);
  // One side has a call too many, or the other has one too few.
  const Waiter& waiter = *first.waiters[0];
  std::vector<const Rank*> both = first.missing;
  if (first.waiters.size() <= first.missing.size())
    std::ranges::copy(waiting_in(first), std::back_inserter(both));
  return {both,
          fmt::format("{} gone on without answering the {}{}",
                      named(numbers_of(first.missing), "has", "have"), meeting_text(*first.meeting),
                      at_line(waiter.place())),
          &waiter.place()};
}

std::string link_text(const Link& link) {
  const Meeting& meeting = *link.meeting;
  const Waiter& waiter = *link.waiters[0];
  const bool names_missing = meeting.kind != Meeting::Kind::kTransfer && !meeting.missing.empty();
  return fmt::format("{}{} in {}{}.",
                     capitalized(waiter.has_given_up
                                     ? named(meeting.waiting_ranks()) + " waited in vain"
                                     : named(meeting.waiting_ranks(), "waits", "wait")),
                     names_missing ? " for " + named(numbers_of(meeting.missing)) : "",
                     meeting_text(meeting), at_line(waiter.place()));
}

std::string cycle_cause(const RankWaits::Cycle& cycle, const Suspicion& suspicion, bool is_hang) {
  if (is_hang && suspicion.wrong_group)
    return fmt::format("A mismatch of groups: {}.", suspicion.reason);
  const std::string ranks =
      named(cycle.ranks, "waits for itself", is_hang ? "wait for each other" : "seem to wait for each other");
  return is_hang ? fmt::format("A deadlock: {}.", ranks) : capitalized(ranks) + ".";
}

RankFinding describe_cycle(const RankWaits::Cycle& cycle, const std::vector<Link>& links,
                           bool is_hang, const Job& job, const RankWaits& waits) {
  Suspicion suspicion = find_suspects(links, job);
  const bool is_mismatch = is_hang && suspicion.wrong_group;
  RankFinding found{.finding = {is_mismatch ? "collective_mismatch" : "rank_cycle",
                                cycle_cause(cycle, suspicion, is_hang)},
                    .is_hang = is_hang};
  Finding& finding = found.finding;
  if (!is_mismatch && !suspicion.ranks.empty())
    finding.evidence.push_back(fmt::format("The likely cause is that {}.", suspicion.reason));
  std::vector<int> mentioned = cycle.ranks;
  for (const Link& link : std::span(links).first(std::min(links.size(), kMostWaitsShown))) {
    finding.evidence.push_back(link_text(link));
    std::ranges::copy(link.meeting->waiting_ranks(), std::back_inserter(mentioned));
  }
  if (links.size() > kMostWaitsShown) {
    finding.evidence.push_back(fmt::format(
        "The cycle has {}.", count_of(links.size() - kMostWaitsShown, "further wait")));
  }
  if (const std::optional<double> together = time_together(links))
    finding.evidence.push_back(fmt::format("It has lasted for {}.", duration_text(*together)));
  add_meeting_facts(finding, *links[0].meeting);
  add_place_facts(finding, suspicion.place ? *suspicion.place : links[0].waiters[0]->place());
  if (suspicion.wrong_group) {
    finding.facts["differs"] = "group";
    finding.facts["used_group"] = suspicion.wrong_group->name;
  }
  if (suspicion.ranks.empty()) {
    for (const int number : cycle.ranks) suspicion.ranks.push_back(job.find(number));
  }
  found.waiting = waits.waiting_for(numbers_of(suspicion.ranks));
  mention_other_waiters(found, mentioned);
  blame(found, job, suspicion.ranks);
  const bool has_transfer = std::ranges::any_of(
      links, [](const Link& link) { return link.meeting->kind == Meeting::Kind::kTransfer; });
  finding.remedy = has_transfer ? "Each receive needs a send with the same group and tag, which "
                                  "its peer reaches without waiting for this rank."
                                : "All ranks must use their groups in the same order.";
  return found;
}

}  // namespace

std::vector<RankFinding> describe_cycles(const Job& job, const RankWaits& waits,
                                         double hang_seconds) {
  std::vector<RankFinding> findings;
  for (const RankWaits::Cycle& cycle : waits.cycles()) {
    if (findings.size() == kMostFindings) break;
    const std::vector<Link> links = links_of(cycle);
    const Certainty certainty = certainty_of(links, job);
    if (certainty == Certainty::kRefuted) continue;
    const bool is_hang = certainty == Certainty::kCertain || time_together(links) >= hang_seconds;
    Finding& finding =
        findings.emplace_back(describe_cycle(cycle, links, is_hang, job, waits)).finding;
    finding.is_guess = certainty != Certainty::kCertain;
    if (!is_hang) finding.remedy = "A job that moves on can look like this for a moment. Look again.";
  }
  return findings;
}

}  // namespace pyext::diagnose::ranks
