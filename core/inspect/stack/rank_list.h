#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace pyext {

// A set of ranks. It takes little room, because the ranks of a group nearly always lie at even
// steps, and each of a large job's reports repeats its groups.
class RankList {
 public:
  // Like Python's range(start, stop, step).
  struct Run {
    int start = 0;
    int stop = 0;
    int step = 1;

    std::strong_ordering operator<=>(const Run&) const = default;
    bool operator==(const Run&) const = default;
  };

  // No job has more ranks, so a larger number comes from damaged data.
  static constexpr int kLimit = 1 << 22;

  RankList() = default;
  // In any order. Both throw an Error for a rank that is negative, or not below the limit.
  static RankList of(std::vector<int> ranks);
  // They must rise, and must not overlap.
  static RankList of_runs(std::vector<Run> runs);

  std::span<const Run> runs() const { return runs_; }
  bool empty() const { return runs_.empty(); }
  size_t size() const;
  bool contains(int rank) const;
  std::vector<int> ranks() const;
  // "0-1,3", or "0,8,...,1016". A list of very many runs is cut short.
  std::string text() const;

  std::strong_ordering operator<=>(const RankList&) const = default;
  bool operator==(const RankList&) const = default;

 private:
  std::vector<Run> runs_;
};

// "rank 2", or "ranks 0-1,3".
std::string ranks_text(const RankList& ranks);

}  // namespace pyext
