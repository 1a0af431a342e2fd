#include "inspect/diagnose/ranks/rank_text.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "inspect/stack/library_path.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::diagnose::ranks {
namespace {

// Anything longer comes from a damaged report, and must not overflow an integer.
constexpr double kLongestSeconds = 1e10;

std::string host_sentence(const Job& job, const std::vector<const Rank*>& suspects) {
  const Rank& first = *suspects[0];
  const std::string on_host = first.host->empty() ? "" : " on " + *first.host;
  const std::string who = capitalized(named(numbers_of(suspects)));
  if (suspects.size() == 1) return fmt::format("{} is process {}{}.", who, first.pid, on_host);
  const auto shares_host = [&](const Rank* rank) { return rank->host == first.host; };
  if (on_host.empty() || !job.spans_hosts || !std::ranges::all_of(suspects, shares_host)) return "";
  const bool are_all =
      std::cmp_equal(std::ranges::count_if(job.ranks, shares_host), suspects.size());
  return fmt::format("{} share the host {}{}.", who, *first.host,
                     are_all ? ", and are all of its ranks" : "");
}

}  // namespace

std::string capitalized(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

std::string named(const std::vector<int>& ranks) {
  return ranks_text(RankList::of(ranks));
}

std::string named(const std::vector<int>& ranks, std::string_view one, std::string_view several) {
  const RankList list = RankList::of(ranks);
  return fmt::format("{} {}", ranks_text(list), list.size() == 1 ? one : several);
}

std::vector<int> numbers_of(const std::vector<const Rank*>& ranks) {
  std::vector<int> numbers(ranks.size());
  std::ranges::transform(ranks, numbers.begin(), &Rank::number);
  std::ranges::sort(numbers);
  return numbers;
}

std::string at_line(const SourcePlace& place) {
  if (place.file.empty()) return "";
  return fmt::format(" at {}:{}", library_path(place.file).value_or(base_name(place.file)),
                     place.line);
}

std::string in_function(const SourcePlace& place) {
  return place.file.empty() ? "outside Python code" : "in " + place.function + at_line(place);
}

std::string group_text(const Group& group) {
  return group.is_default ? "the default group"
                          : group_label(group.name, group.description, group.members);
}

std::string call_text(const Call& call) {
  std::string text = call.name.empty() ? "collective" : call.name;
  if (call.kind == Operation::Kind::kCollective) return text;
  text += call.kind == Operation::Kind::kSend ? " to " : " from ";
  text += call.peer ? fmt::format("rank {}", *call.peer) : "an unknown rank";
  const int tag = call.tag.value_or(0);
  return tag == 0 ? text : fmt::format("{} with tag {}", text, tag);
}

std::string meeting_text(const Meeting& meeting) {
  const Group& group = *meeting.group;
  if (meeting.kind == Meeting::Kind::kRendezvous) {
    return group.members.empty() ? group.description
                                 : fmt::format("{} [{}]", group.description, group.members.text());
  }
  const std::string call = call_text(*meeting.waiters[0].call);
  if (meeting.kind == Meeting::Kind::kTransfer)
    return group.is_default ? call : fmt::format("{} in {}", call, group_text(group));
  return fmt::format("{} #{} of {}", call, meeting.sequence, group_text(group));
}

std::string duration_text(double seconds) {
  constexpr double kMinute = 60;
  constexpr double kHour = 3600;
  const auto whole = [&](double unit) {
    return static_cast<uint64_t>(std::min(seconds, kLongestSeconds) / unit);
  };
  if (seconds < 0.1) return "less than 0.1 seconds";
  if (seconds < 2 && seconds != 1) return fmt::format("{:.1f} seconds", seconds);
  if (seconds < 2 * kMinute) return count_of(whole(1), "second");
  return seconds < 2 * kHour ? count_of(whole(kMinute), "minute") : count_of(whole(kHour), "hour");
}

void add_place_facts(Finding& finding, const SourcePlace& place, const std::string& prefix) {
  if (place.file.empty()) return;
  finding.facts[prefix + "file"] = place.file;
  finding.facts[prefix + "line"] = int64_t{place.line};
}

void add_meeting_facts(Finding& finding, const Meeting& meeting) {
  const Waiter& waiter = meeting.waiters[0];
  finding.facts["collective"] = waiter.call ? waiter.call->name : meeting.group->description;
  finding.facts["group"] = meeting.group->name;
  if (meeting.kind == Meeting::Kind::kCollective)
    finding.facts["sequence"] = static_cast<int64_t>(meeting.sequence);
  if (const auto seconds = meeting.longest_wait())
    finding.facts["waited_seconds"] = static_cast<int64_t>(std::min(*seconds, kLongestSeconds));
  add_place_facts(finding, waiter.place(), "waiting_");
}

void blame(RankFinding& found, const Job& job, const std::vector<const Rank*>& suspects) {
  found.ranks = numbers_of(suspects);
  for (const int number : found.ranks) found.finding.pids.push_back(job.find(number)->pid);
  if (suspects.empty()) return;
  const std::string* host = suspects[0]->host;
  if (!host->empty() &&
      std::ranges::all_of(suspects, [&](const Rank* rank) { return rank->host == host; }))
    found.finding.facts["host"] = *host;
  if (std::string sentence = host_sentence(job, suspects); !sentence.empty())
    found.finding.evidence.push_back(std::move(sentence));
}

void mention_other_waiters(RankFinding& found, std::vector<int> mentioned) {
  std::ranges::sort(mentioned);
  std::vector<int> others;
  std::ranges::set_difference(found.waiting, mentioned, std::back_inserter(others));
  if (others.empty()) return;
  found.finding.evidence.push_back(
      capitalized(named(others, "is", "are") + " only held up by the ranks above."));
}

}  // namespace pyext::diagnose::ranks
