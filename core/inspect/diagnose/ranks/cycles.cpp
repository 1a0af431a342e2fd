#include "inspect/diagnose/ranks/cycles.h"

#include <algorithm>
#include <cmath>

#include "inspect/diagnose/ranks/cycle_suspects.h"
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
  return kDeliverySeconds +
         (static_cast<double>(element_count(call.data())) / kFewestElementsPerSecond);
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
  const double clocks = job.spans_hosts ? kClockDifferenceSeconds : 0;
  if (are_blocked && *together > needed + clocks) return Certainty::kCertain;
  return *together > (are_blocked ? 0 : kDeliverySeconds) ? Certainty::kPossible
                                                          : Certainty::kRefuted;
}

std::string link_text(const Link& link) {
  const Meeting& meeting = *link.meeting;
  const Waiter& waiter = *link.waiters[0];
  const bool names_missing = meeting.kind != Meeting::Kind::kTransfer && !meeting.missing.empty();
  return fmt::format(
      "{}{} in {}{}.",
      capitalized(waiter.has_given_up ? named(meeting.waiting_ranks()) + " waited in vain"
                                      : named(meeting.waiting_ranks(), "waits", "wait")),
      names_missing ? " for " + named(numbers_of(meeting.missing)) : "", meeting_text(meeting),
      at_line(waiter.place()));
}

std::string cycle_cause(const RankWaits::Cycle& cycle, const Suspicion& suspicion, bool is_hang) {
  if (is_hang && suspicion.wrong_group)
    return fmt::format("A mismatch of groups: {}.", suspicion.reason);
  const std::string ranks = named(cycle.ranks, "waits for itself",
                                  is_hang ? "wait for each other" : "seem to wait for each other");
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
    finding.evidence.push_back(
        fmt::format("The cycle has {}.", count_of(links.size() - kMostWaitsShown, "further wait")));
  }
  if (const std::optional<double> together = time_together(links))
    finding.evidence.push_back(fmt::format("It has lasted for {}.", duration_text(*together)));
  add_meeting_facts(finding, *suspicion.link->meeting);
  add_place_facts(finding, *suspicion.place);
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
    if (!is_hang)
      finding.remedy = "A job that moves on can look like this for a moment. Look again.";
  }
  return findings;
}

}  // namespace pyext::diagnose::ranks
