#include "inspect/stack/rank_list.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr size_t kMostRunsShown = 24;
// Fewer ranks at wider steps are easier to read one by one.
constexpr size_t kShortestSteppedRun = 5;

size_t length_of(const RankList::Run& run) {
  return (static_cast<size_t>(run.stop - run.start - 1) / static_cast<size_t>(run.step)) + 1;
}

int last_of(const RankList::Run& run) {
  return run.start + (static_cast<int>(length_of(run) - 1) * run.step);
}

}  // namespace

RankList RankList::of(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  if (!ranks.empty() && (ranks.front() < 0 || ranks.back() >= kLimit))
    throw Error("{} is not a rank", ranks.front() < 0 ? ranks.front() : ranks.back());
  RankList list;
  for (size_t first = 0; first < ranks.size();) {
    const int step = first + 1 < ranks.size() ? ranks[first + 1] - ranks[first] : 1;
    size_t end = first + 1;
    while (end < ranks.size() && ranks[end] - ranks[end - 1] == step) ++end;
    if (step > 1 && end - first < kShortestSteppedRun) end = first + 1;
    list.runs_.push_back({ranks[first], ranks[end - 1] + 1, end - first > 1 ? step : 1});
    first = end;
  }
  return list;
}

RankList RankList::of_runs(std::vector<Run> runs) {
  int next = 0;
  for (const Run& run : runs) {
    if (run.start < next || run.stop <= run.start || run.stop > kLimit || run.step < 1 ||
        run.step > kLimit)
      throw Error("[{}, {}, {}] is not a rising range of ranks", run.start, run.stop, run.step);
    next = last_of(run) + 1;
  }
  RankList list;
  list.runs_ = std::move(runs);
  return list;
}

size_t RankList::size() const {
  size_t count = 0;
  for (const Run& run : runs_) count += length_of(run);
  return count;
}

bool RankList::contains(int rank) const {
  auto run = std::ranges::upper_bound(runs_, rank, {}, &Run::start);
  if (run == runs_.begin()) return false;
  --run;
  return rank < run->stop && (rank - run->start) % run->step == 0;
}

std::vector<int> RankList::ranks() const {
  std::vector<int> all;
  all.reserve(size());
  for (const Run& run : runs_) {
    for (int rank = run.start; rank < run.stop; rank += run.step) all.push_back(rank);
  }
  return all;
}

std::string RankList::text() const {
  std::vector<std::string> parts;
  size_t shown = 0;
  for (const Run& run : runs().first(std::min(runs_.size(), kMostRunsShown))) {
    shown += length_of(run);
    if (length_of(run) == 1) {
      parts.push_back(std::to_string(run.start));
    } else if (run.step == 1) {
      parts.push_back(fmt::format("{}-{}", run.start, last_of(run)));
    } else {
      parts.push_back(fmt::format("{},{},...,{}", run.start, run.start + run.step, last_of(run)));
    }
  }
  const size_t rest = size() - shown;
  return fmt::format("{}{}", fmt::join(parts, ","),
                     rest == 0 ? "" : fmt::format(" and {} more", with_commas(rest)));
}

std::string ranks_text(const RankList& ranks) {
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", ranks.text());
}

}  // namespace pyext
