#include "inspect/tensor/repeats.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "support/interrupt.h"

namespace pyext::tensor {

// A dimension of the view, turned so that it runs towards higher addresses.
struct Dimension {
  uint64_t size = 1;
  uint64_t stride = 0;
  uint64_t position_step = 1;  // in the view's row-major order
  bool reversed = false;
};

namespace {

// Counting repeats is slower for each element than plain reading, so it must save this factor.
constexpr uint64_t kLeastSaving = 4;
// Counting keeps a number for each step of each dimension. This bounds that memory.
constexpr uint64_t kMostSteps = uint64_t{1} << 22;

uint64_t common_stride(std::span<const Dimension> dimensions) {
  uint64_t unit = 0;
  for (const Dimension& dimension : dimensions) unit = std::gcd(unit, dimension.stride);
  return unit;
}

// How many elements one dimension needs to cover all of these; infinite if they cannot be joined.
long double joined_size(std::span<const Dimension> dimensions) {
  const uint64_t unit = common_stride(dimensions);
  long double size = 1;
  long double steps = 0;
  for (const Dimension& dimension : dimensions) {
    const uint64_t step = dimension.stride / unit;
    size += static_cast<long double>(dimension.size - 1) * step;
    steps += step;
  }
  return steps <= kMostSteps ? size : std::numeric_limits<long double>::infinity();
}

// Divides dimensions, which are sorted by stride, into the groups of neighbours that leave the
// fewest elements to read. Returns no groups if that saves too little.
std::vector<std::span<const Dimension>> best_groups(std::span<const Dimension> dimensions) {
  // For each number of leading dimensions: the fewest elements, and where the last group starts.
  std::vector<std::pair<long double, size_t>> best{{1, 0}};
  long double plain = 1;
  for (size_t end = 1; end <= dimensions.size(); ++end) {
    plain *= dimensions[end - 1].size;
    std::pair<long double, size_t> choice{std::numeric_limits<long double>::infinity(), 0};
    for (size_t start = end; start-- > 0;) {
      const long double size =
          best[start].first * joined_size(dimensions.subspan(start, end - start));
      if (size < choice.first) choice = {size, start};
    }
    best.push_back(choice);
  }
  std::vector<std::span<const Dimension>> groups;
  if (best.back().first * kLeastSaving > plain) return groups;
  for (size_t end = dimensions.size(); end > 0; end = best[end].second) {
    groups.push_back(dimensions.subspan(best[end].second, end - best[end].second));
  }
  return groups;
}

}  // namespace

// Dimensions that overlap, as one dimension. An index into it is called an offset here.
//
// The number of ways to reach each offset is a coefficient of the product, over the dimensions, of
// (1 - x^(size * stride)) / (1 - x^stride). The numerators multiply out to a few terms, and each
// division is a running sum over every stride-th coefficient. So the counts come in order of offset
// with no table of them all. Intermediate values wrap around, and the results are exact.
class Repeats::Group {
 public:
  explicit Group(std::span<const Dimension> dimensions)
      : unit_(common_stride(dimensions)), dimensions_(dimensions.begin(), dimensions.end()) {
    std::ranges::sort(dimensions_, std::greater(), &Dimension::position_step);
    reach_.resize(dimensions_.size() + 1);
    std::map<uint64_t, uint64_t> terms{{0, 1}};
    for (size_t i = dimensions_.size(); i-- > 0;) {
      Dimension& dimension = dimensions_[i];
      dimension.stride /= unit_;
      reach_[i] = reach_[i + 1] + ((dimension.size - 1) * dimension.stride);
      sums_.push_back({std::vector<uint64_t>(dimension.stride)});
      for (const auto& [power, factor] : std::map(terms)) {
        check_interrupt();
        terms[power + (dimension.size * dimension.stride)] -= factor;
      }
    }
    terms_.assign(terms.begin(), terms.end());
    compute_count();
  }

  uint64_t unit() const { return unit_; }
  uint64_t size() const { return reach_[0] + 1; }
  // For the current offset.
  uint64_t count() const { return count_; }

  // Goes to the next offset. After the last it starts again, and returns false.
  bool advance() {
    if (++offset_ == size()) {
      offset_ = next_term_ = 0;
      for (RunningSums& sums : sums_) std::ranges::fill(sums.values, 0);
    }
    compute_count();
    return offset_ != 0;
  }

  // What the first indices that reach `offset` add to a row-major position, with only the
  // dimensions from `first` on. Nothing if no indices reach it.
  std::optional<uint64_t> first_position(uint64_t offset, size_t first = 0) {
    if (first == dimensions_.size()) return 0;
    if (dead_ends_.contains({first, offset})) return std::nullopt;
    const auto& [size, stride, position_step, reversed] = dimensions_[first];
    const uint64_t lowest = (offset - std::min(offset, reach_[first + 1]) + stride - 1) / stride;
    const uint64_t highest = std::min(size - 1, offset / stride);
    for (uint64_t tried = lowest; tried <= highest; ++tried) {
      check_interrupt();
      const uint64_t index = reversed ? highest - (tried - lowest) : tried;
      if (const auto rest = first_position(offset - (index * stride), first + 1)) {
        return ((reversed ? size - 1 - index : index) * position_step) + *rest;
      }
    }
    if (lowest <= highest) dead_ends_.emplace(first, offset);
    return std::nullopt;
  }

 private:
  struct RunningSums {
    std::vector<uint64_t> values;  // one for each remainder of the offset
    size_t next = 0;
  };

  void compute_count() {
    const bool has_term = next_term_ < terms_.size() && terms_[next_term_].first == offset_;
    count_ = has_term ? terms_[next_term_++].second : 0;
    for (auto& [values, next] : sums_) {
      count_ = values[next] += count_;
      if (++next == values.size()) next = 0;
    }
  }

  uint64_t unit_;
  std::vector<Dimension> dimensions_;  // in the view's order, with strides in units
  std::vector<uint64_t> reach_;        // the highest offset of the dimensions from each on
  std::vector<std::pair<uint64_t, uint64_t>> terms_;  // powers and their factors
  std::vector<RunningSums> sums_;
  std::set<std::pair<size_t, uint64_t>> dead_ends_;
  uint64_t offset_ = 0;
  size_t next_term_ = 0;
  uint64_t count_ = 0;
};

Repeats::Repeats(const View& view) : shape_(view.shape), stored_(view) {
  if (!view.has_values() || view.count() == 0) return;
  std::vector<Dimension> dimensions;
  Address lowest = view.data;
  uint64_t position_step = 1;
  for (size_t i = shape_.size(); i-- > 0; position_step *= static_cast<uint64_t>(shape_[i])) {
    const auto size = static_cast<uint64_t>(shape_[i]);
    const auto stride = static_cast<uint64_t>(view.strides[i]);
    const bool reversed = view.strides[i] < 0;
    if (stride == 0) {
      broadcast_ *= size;
      stored_.shape[i] = 1;
    } else if (size > 1) {
      dimensions.push_back({size, reversed ? -stride : stride, position_step, reversed});
      if (reversed) lowest = lowest + ((size - 1) * stride);
    }
  }
  std::ranges::sort(dimensions, {}, &Dimension::stride);
  auto groups = best_groups(dimensions);
  if (groups.empty()) return;
  // With the longest stride first, for_each_run() reads in row-major order.
  std::ranges::sort(groups, std::greater(), common_stride);
  stored_.data = lowest;
  stored_.shape.clear();
  stored_.strides.clear();
  for (const auto members : groups) {
    const Group& group = groups_.emplace_back(members);
    stored_.shape.push_back(static_cast<int64_t>(group.size()));
    stored_.strides.push_back(static_cast<int64_t>(group.unit()));
  }
}

Repeats::~Repeats() = default;

uint64_t Repeats::next_count() {
  uint64_t count = broadcast_;
  for (const Group& group : groups_) count *= group.count();
  for (size_t i = groups_.size(); i-- > 0;) {
    if (groups_[i].advance()) break;
  }
  return count;
}

void Repeats::split(const Run& run, const std::function<void(const Run&, uint64_t)>& visit) {
  if (groups_.empty()) {
    visit(run, broadcast_);
    return;
  }
  const size_t size = stored_.dtype.size;
  const size_t length = run.elements.size() / size;
  size_t start = 0;
  uint64_t times = 0;
  for (size_t i = 0; i <= length; ++i) {
    const uint64_t count = i < length ? next_count() : 0;
    if (count == times) continue;
    if (times > 0) {
      visit({run.elements.subspan(start * size, (i - start) * size), run.position + start}, times);
    }
    start = i;
    times = count;
  }
}

uint64_t Repeats::first_position(uint64_t stored_position) {
  uint64_t position = 0;
  uint64_t position_step = 1;
  for (size_t i = stored_.shape.size(); i-- > 0;) {
    const auto size = static_cast<uint64_t>(stored_.shape[i]);
    const uint64_t index = stored_position % size;
    stored_position /= size;
    if (groups_.empty()) {
      position += index * position_step;
      position_step *= static_cast<uint64_t>(shape_[i]);
    } else {
      position += groups_[i].first_position(index).value_or(0);
    }
  }
  return position;
}

}  // namespace pyext::tensor
