#include "inspect/diagnose/ranks/absences.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "inspect/diagnose/ranks/absence_text.h"
#include "inspect/diagnose/ranks/rank_text.h"

namespace pyext::diagnose::ranks {
namespace {

// The peers of a dead rank fail at once, and the hosts' clocks cannot tell that order.
constexpr double kSameMomentSeconds = 1;
constexpr size_t kMostMeetingsShown = 4;

// Whether the rank was read before anybody waited for it, and so may have come in time.
bool is_outdated(const Rank& rank, const Waiter& waiter) {
  return !rank.end && rank.time && waiter.since && *rank.time < *waiter.since;
}

// A rank that fails on its own can have been waiting for a moment, as any rank does. With a device
// it can have run far ahead. There a watchdog ends the wait, by an abort.
bool has_died_of_waiting(const Waiter& waiter) {
  if (!waiter.rank->end) return false;
  if (waiter.has_given_up) return true;
  const std::optional<double> seconds = waiter.seconds();
  if (waiter.is_blocked) return seconds > kSameMomentSeconds;
  if (!waiter.holds_up) return false;
  return seconds ? *seconds > kShortestWatchdogSeconds
                 : waiter.rank->end->kind == End::Kind::kAbort;
}

// Keeps the order of the first rank of each class.
template <class Key>
std::vector<std::vector<const Rank*>> classes_of(const std::vector<const Rank*>& ranks, Key key) {
  std::map<decltype(key(*ranks[0])), size_t> positions;
  std::vector<std::vector<const Rank*>> classes;
  for (const Rank* rank : ranks) {
    const size_t position = positions.try_emplace(key(*rank), classes.size()).first->second;
    if (position == classes.size()) classes.emplace_back();
    classes[position].push_back(rank);
  }
  return classes;
}

// Describes the first classes, and adds the ranks of the rest to the last finding as a sentence.
template <class Describe>
std::vector<RankFinding> describe_classes(const std::vector<std::vector<const Rank*>>& classes,
                                          std::string_view rest_text, Describe describe) {
  std::vector<RankFinding> findings;
  std::vector<int> rest;
  for (const std::vector<const Rank*>& each : classes) {
    if (findings.size() < kMostFindings) {
      findings.push_back(describe(each));
    } else {
      std::ranges::copy(numbers_of(each), std::back_inserter(rest));
    }
  }
  if (!rest.empty()) {
    findings.back().finding.evidence.push_back(
        fmt::format("{} {}.", capitalized(named(rest, "has", "have")), rest_text));
  }
  return findings;
}

}  // namespace

Absences::Absences(const RankTable& table, const Job& job, const RankWaits& waits,
                   double hang_seconds)
    : table_(table), job_(job), waits_(waits), hang_seconds_(hang_seconds) {
  for (const Meeting& meeting : waits.meetings()) {
    const Waiter& first = meeting.first_waiter();
    for (const Rank* rank : meeting.missing) {
      if (rank->host == first.rank->host && is_outdated(*rank, first)) continue;
      Missed& missed = missed_[rank];
      missed.meetings.push_back(&meeting);
      if (!missed.oldest || first.seconds() > missed.seconds) {
        missed.oldest = &meeting;
        missed.seconds = first.seconds();
      }
      if (rank->worker_pid != 0) awaited_workers_[{rank->host, rank->worker_pid}] = nullptr;
    }
  }
  for (auto& [rank, missed] : missed_)
    std::ranges::stable_sort(missed.meetings, {}, &Meeting::progress);
  if (awaited_workers_.empty()) return;
  for (const Worker& worker : table.workers()) {
    if (const auto found = awaited_workers_.find({worker.host, worker.pid});
        found != awaited_workers_.end())
      found->second = &worker;
  }
}

const Worker* Absences::worker_of(const Rank& rank) const {
  const auto found = awaited_workers_.find({rank.host, rank.worker_pid});
  return found == awaited_workers_.end() ? nullptr : found->second;
}

std::vector<int> Absences::unreported() const {
  std::set<const Group*> groups;
  std::set<int> peers;
  for (const Meeting& meeting : waits_.meetings()) {
    if (!meeting.lacks_reports) continue;
    if (meeting.kind == Meeting::Kind::kTransfer) {
      peers.insert(meeting.waiters[0].call->peer.value_or(0));
    } else {
      groups.insert(meeting.group);
    }
  }
  if (groups.empty() && peers.empty()) return {};
  std::vector<bool> is_needed(static_cast<size_t>(job_.world_size));
  const auto need = [&](int rank) {
    if (rank >= 0 && rank < job_.world_size) is_needed[static_cast<size_t>(rank)] = true;
  };
  std::ranges::for_each(peers, need);
  for (const Group* group : groups) {
    if (group->members.empty() || group->members.size() >= is_needed.size()) {
      is_needed.assign(is_needed.size(), true);
      break;
    }
    std::ranges::for_each(group->members.ranks(), need);
  }
  std::vector<int> numbers;
  for (int rank = 0; rank < job_.world_size; ++rank) {
    if (is_needed[static_cast<size_t>(rank)] && !job_.find(rank)) numbers.push_back(rank);
  }
  return numbers;
}

void Absences::add_waiters(RankFinding& found, const std::vector<const Meeting*>& meetings,
                           std::vector<int> suspects) const {
  add_meeting_facts(found.finding, *meetings[0]);
  std::vector<int> direct;
  for (const Meeting* meeting : meetings | std::views::take(kMostMeetingsShown)) {
    found.finding.evidence.push_back(capitalized(wait_text(*meeting)));
    std::ranges::copy(meeting->waiting_ranks(), std::back_inserter(direct));
  }
  std::vector<int> dead;
  std::ranges::copy_if(direct, std::back_inserter(dead),
                       [&](int number) { return job_.find(number)->end != nullptr; });
  if (!dead.empty()) {
    found.finding.evidence.push_back(fmt::format("Of those, {} since ended: rank {} {}.",
                                                 named(dead, "has", "have"), dead[0],
                                                 job_.find(dead[0])->end->text));
  }
  std::ranges::copy(direct, std::back_inserter(suspects));
  std::set<int> waiting(direct.begin(), direct.end());
  for (const int rank : waits_.waiting_for(suspects)) waiting.insert(rank);
  found.waiting.assign(waiting.begin(), waiting.end());
  mention_other_waiters(found, direct);
}

void Absences::judge_age(RankFinding& found, const Meeting& meeting, bool is_certain) const {
  const std::optional<double> seconds = meeting.longest_wait();
  const bool holds_up = meeting.waiters[0].holds_up;
  found.is_hang = holds_up && (is_certain || seconds >= hang_seconds_);
  Finding& finding = found.finding;
  finding.cause = found.is_hang ? "The job hangs: " + finding.cause : capitalized(finding.cause);
  if (is_certain || !holds_up || meeting.first_waiter().has_given_up) return;
  const std::string limit = duration_text(hang_seconds_);
  if (found.is_hang) {
    finding.evidence.push_back(fmt::format("The wait is past the limit of {}.", limit));
  } else if (seconds) {
    finding.evidence.push_back(
        fmt::format("The job may only be slow, as the wait is within the limit of {}.", limit));
  } else {
    finding.evidence.emplace_back("The job may only be slow. A second look would tell.");
  }
}

RankFinding Absences::describe_late(const std::vector<const Rank*>& ranks) const {
  const Rank& rank = *ranks[0];
  const Missed& missed = missed_.at(&rank);
  const Meeting& meeting = *missed.meetings[0];
  const std::vector<int> numbers = numbers_of(ranks);
  const Worker* worker = worker_of(rank);
  const std::string place = in_function(*rank.place);
  RankFinding found{
      {"rank_late", fmt::format("{} {}.", named(numbers, "has", "have"), absence_text(meeting))}};
  Finding& finding = found.finding;
  add_place_facts(finding, *rank.place);
  const std::string_view they_are = ranks.size() == 1 ? "It is" : "They are";
  if (waits_.is_stopped(rank)) {
    finding.kind = "rank_stopped";
    finding.cause =
        fmt::format("{} {}, {}.", named(numbers, "is", "are"), stop_text(rank.suspension), place);
    if (rank.suspension == Suspension::kSignal)
      finding.remedy = fmt::format("`kill -CONT {}` lets rank {} go on.", rank.pid, rank.number);
  } else if (rank.worker_name) {
    finding.kind = "rank_waits_for_worker";
    finding.evidence.push_back(fmt::format("{} for its {}, {}.",
                                           ranks.size() == 1 ? "It waits" : "Each waits",
                                           *rank.worker_name, place));
    if (worker) {
      finding.evidence.push_back(
          (ranks.size() == 1 ? "" : fmt::format("Take that of rank {}. ", rank.number)) +
          worker_text(*worker));
      finding.facts["worker_pid"] = int64_t{worker->pid};
      add_place_facts(finding, *worker->place, "worker_");
    }
  } else {
    finding.evidence.push_back(
        fmt::format("{} {}{}.", they_are, rank.is_deadlocked ? "deadlocked " : "", place));
  }
  if (std::string doubt = hidden_wait_text(rank); !doubt.empty() && finding.kind == "rank_late") {
    finding.evidence.push_back(std::move(doubt));
    finding.is_guess = true;
  }
  if (!rank.has_state() && meeting.kind != Meeting::Kind::kRendezvous)
    finding.evidence.push_back(fmt::format("{} in no process group now.", they_are));
  add_waiters(found, missed.meetings, numbers);
  if (is_outdated(rank, missed.oldest->first_waiter())) {
    finding.cause = capitalized(finding.cause);
    finding.is_guess = true;
    finding.remedy =
        "By the hosts' clocks, the suspect was read before that wait began. Dump all "
        "hosts again, at one time.";
  } else {
    judge_age(found, *missed.oldest, rank.is_deadlocked || (worker && worker->is_deadlocked));
  }
  blame(found, job_, ranks);
  return found;
}

std::vector<RankFinding> Absences::late() const {
  std::vector<const Rank*> ranks;
  for (const auto& [rank, missed] : missed_) {
    if (!rank->end && !waits_.only_waits(*rank)) ranks.push_back(rank);
  }
  std::ranges::sort(ranks, {}, [&](const Rank* rank) {
    return std::tuple(!waits_.is_stopped(*rank),
                      !rank->has_state() || !hidden_wait_text(*rank).empty(),
                      -missed_.at(rank).seconds.value_or(0), rank->number);
  });
  const auto likeness = [&](const Rank& rank) {
    const Worker* worker = worker_of(rank);
    return std::tuple(rank.place, rank.suspension, rank.is_deadlocked, rank.worker_name, rank.call,
                      worker ? worker->place : nullptr,
                      missed_.at(&rank).meetings[0]->waiters[0].call);
  };
  return describe_classes(classes_of(ranks, likeness), "not arrived either",
                          std::bind_front(&Absences::describe_late, this));
}

RankFinding Absences::describe_death(const std::vector<const Rank*>& ranks) const {
  const Rank& rank = *ranks[0];
  const std::vector<int> numbers = numbers_of(ranks);
  const std::string place = rank.place->file.empty() ? "" : " " + in_function(*rank.place);
  RankFinding found{{"rank_died", fmt::format("{}{} {}{}.", ranks.size() == 1 ? "" : "each of ",
                                              named(numbers), rank.end->text, place)}};
  found.finding.cause = capitalized(found.finding.cause);
  add_place_facts(found.finding, *rank.place);
  if (const auto missed = missed_.find(&rank); missed != missed_.end())
    add_waiters(found, missed->second.meetings, numbers);
  const auto is_busy = [&](const Rank* each) {
    return !each->end && each->has_state() && !waits_.only_waits(*each);
  };
  std::vector<const Rank*> busy;
  std::ranges::copy_if(job_.ranks, std::back_inserter(busy), is_busy);
  if (rank.end->kind == End::Kind::kOwnError && rank.memberships.empty() &&
      !missed_.contains(&rank) && !busy.empty()) {
    found.finding.is_guess = true;
    found.finding.evidence.push_back(fmt::format(
        "Its collectives are no longer known. If its error is a timeout, it was waiting for {}.",
        busy.size() == 1
            ? fmt::format("rank {}, which is {}", busy[0]->number, in_function(*busy[0]->place))
            : "one of " + named(numbers_of(busy))));
    found.finding.remedy = table_.how_to_record();
  }
  blame(found, job_, ranks);
  return found;
}

std::vector<RankFinding> Absences::deaths(const std::set<const Rank*>& explained) const {
  std::set<const Rank*> victims = explained;
  for (const Meeting& meeting : waits_.meetings()) {
    for (const Waiter& waiter : meeting.waiters) {
      if (has_died_of_waiting(waiter)) victims.insert(waiter.rank);
    }
  }
  std::vector<const Rank*> dead;
  std::optional<double> first_time;
  for (const Rank* rank : job_.ranks) {
    if (!rank->end || victims.contains(rank)) continue;
    if (rank->end->kind == End::Kind::kSuccess && !missed_.contains(rank)) continue;
    dead.push_back(rank);
    if (rank->time && (!first_time || rank->time < first_time)) first_time = rank->time;
  }
  std::erase_if(dead, [&](const Rank* rank) {
    return first_time && rank->time > *first_time + kSameMomentSeconds;
  });
  if (dead.empty()) return {};
  const auto kind_of = [](const Rank* rank) { return rank->end->kind; };
  const End::Kind likeliest = kind_of(std::ranges::min(dead, {}, kind_of));
  std::erase_if(dead, [&](const Rank* rank) { return kind_of(rank) != likeliest; });
  return describe_classes(
      classes_of(dead, [](const Rank& rank) { return std::pair(rank.end, rank.place); }),
      "died too", std::bind_front(&Absences::describe_death, this));
}

std::optional<RankFinding> Absences::vanished() const {
  const std::vector<int> absent = unreported();
  if (absent.empty()) return std::nullopt;
  std::set<std::pair<const std::string*, int>> reported;
  for (const Rank& rank : table_.ranks()) reported.emplace(rank.host, rank.pid);
  std::map<int, const Worker*> orphans;
  for (const Worker& worker : table_.workers()) {
    if (std::ranges::binary_search(absent, worker.rank) &&
        !reported.contains({worker.host, worker.parent}))
      orphans.try_emplace(worker.rank, &worker);
  }
  if (orphans.empty()) return std::nullopt;
  RankFinding found;
  for (const auto& [rank, worker] : orphans) found.ranks.push_back(rank);
  const Worker& worker = *orphans.begin()->second;
  found.finding = {.kind = "rank_died",
                   .cause = capitalized(named(found.ranks, "has", "have")) + " died.",
                   .evidence = {fmt::format(
                       "Rank {} has no report, but its child, process {}{}, "
                       "has. A forked child keeps the rank's connections open.",
                       worker.rank, worker.pid, worker.host->empty() ? "" : " on " + *worker.host)},
                   .remedy = "Start the job with `pyext run` to see how a rank dies.",
                   .is_guess = true};
  const auto meeting = std::ranges::find_if(waits_.meetings(), [&](const Meeting& each) {
    return each.lacks_reports && each.group->members.contains(worker.rank);
  });
  if (meeting != waits_.meetings().end()) add_waiters(found, {&*meeting}, {});
  return found;
}

std::optional<RankFinding> Absences::remainder() const {
  const Meeting* oldest = nullptr;
  std::pair<bool, std::optional<double>> greatest;
  for (const Meeting& each : waits_.meetings()) {
    if (!each.missing.empty() || each.earlier) continue;
    const std::pair weight(each.lacks_reports, each.longest_wait());
    if (oldest && weight <= greatest) continue;
    oldest = &each;
    greatest = weight;
  }
  if (!oldest) return std::nullopt;
  RankFinding found{.ranks = unreported()};
  Finding& finding = found.finding;
  if (oldest->lacks_reports && found.ranks.empty()) return std::nullopt;
  if (oldest->lacks_reports) {
    finding.kind = "rank_unreported";
    finding.cause = fmt::format("{} no report, and no other rank is missing.",
                                named(found.ranks, "has", "have"));
    finding.remedy =
        "A rank without a report has died, could not be read, or runs on another host. "
        "Give `pyext merge` the reports of all hosts.";
  } else {
    found.ranks.clear();
    finding.kind = "all_arrived";
    finding.cause =
        fmt::format("all members have arrived in {} and agree, so this evidence blames no rank.",
                    meeting_text(*oldest));
  }
  add_waiters(found, {oldest}, {});
  judge_age(found, *oldest, false);
  if (oldest->lacks_reports) return found;
  if (found.is_hang) finding.remedy = "Look at the network between them, and at their devices.";
  if (!table_.how_to_record().empty())
    finding.evidence.push_back("Not all of what they issued is known. " + table_.how_to_record());
  return found;
}

}  // namespace pyext::diagnose::ranks
