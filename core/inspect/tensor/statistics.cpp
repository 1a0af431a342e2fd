#include "inspect/tensor/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "inspect/tensor/repeats.h"

namespace pyext::tensor {
namespace {

constexpr uint64_t kLargestSample = 250'000;

struct Moments {
  double min = 0;
  double max = 0;
  double sum = 0;      // of the distances from the first element, which keeps the digits
  double squares = 0;  // likewise
};

#if defined(__x86_64__) && !defined(__clang__)
#define PYEXT_WITH_AVX2 [[gnu::target_clones("avx2", "default")]]
#else
#define PYEXT_WITH_AVX2
#endif

// Compilers may not reorder floating-point sums, so the lanes are spelled out. A NaN or an
// infinity among the values leaves `squares` not finite.
template <class T>
[[gnu::always_inline]] inline Moments moments_in_lanes(std::span<const T> values) {
  using Narrow [[gnu::vector_size(4 * sizeof(T))]] = T;
  using Wide [[gnu::vector_size(4 * sizeof(double))]] = double;
  const T first = values[0];
  Narrow min = first - Narrow{};
  Narrow max = min;
  std::array<Wide, 2> sum{};
  std::array<Wide, 2> squares{};
  size_t i = 0;
  for (; i + 8 <= values.size(); i += 8) {
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; ++half) {
      Narrow lanes;
      std::memcpy(&lanes, &values[i + (4 * half)], sizeof lanes);
      min = lanes < min ? lanes : min;
      max = lanes > max ? lanes : max;
      const Wide distance = Wide{lanes[0], lanes[1], lanes[2], lanes[3]} - double{first};
      sum[half] += distance;
      squares[half] += distance * distance;
    }
  }
  Moments total{first, first};
  for (int lane = 0; lane < 4; ++lane) {
    total = {std::min<double>(total.min, min[lane]), std::max<double>(total.max, max[lane]),
             total.sum + sum[0][lane] + sum[1][lane],
             total.squares + squares[0][lane] + squares[1][lane]};
  }
  for (const double value : values.subspan(i)) {
    total = {std::min(total.min, value), std::max(total.max, value), total.sum + (value - first),
             total.squares + ((value - first) * (value - first))};
  }
  return total;
}

PYEXT_WITH_AVX2 Moments moments_of(std::span<const float> values) {
  return moments_in_lanes(values);
}

PYEXT_WITH_AVX2 Moments moments_of(std::span<const double> values) {
  return moments_in_lanes(values);
}

class Accumulator {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): one tensor is to give one histogram.
  Accumulator(const View& view, Repeats& repeats, Sampling sampling)
      : dtype_(view.dtype),
        repeats_(repeats),
        mean_gap_((view.count() + kLargestSample - 1) / kLargestSample),
        until_sample_(sampling == Sampling::kNone ? UINT64_MAX : 0) {}

  // The view shows each element of the run `times` times.
  void add(const Run& run, uint64_t times) {
    times_ = times;
    const size_t count = run.elements.size() / dtype_.size;
    const auto element = [&](size_t i) {
      return run.elements.subspan(i * dtype_.size, dtype_.size);
    };
    if (dtype_.name == "float32") {
      add_values(std::span(reinterpret_cast<const float*>(run.elements.data()), count), run);
    } else if (dtype_.is_integer() && dtype_.size == 8) {
      // A double cannot hold these.
      for (size_t i = 0; i < count; ++i) add_one(integer_value(dtype_, element(i)));
    } else {
      widened_.resize(count);
      for (size_t i = 0; i < count; ++i) widened_[i] = real_value(dtype_, element(i));
      add_values(std::span<const double>(widened_), run);
    }
    for (; until_sample_ < count * times;
         until_sample_ += 1 + (chance_() % ((2 * mean_gap_) - 1))) {
      const double value = real_value(dtype_, element(until_sample_ / times));
      if (std::isfinite(value)) result_.sample.push_back(value);
    }
    until_sample_ -= count * times;
  }

  Statistics take() {
    for (Outliers* outliers : {&result_.nan, &result_.inf}) {
      if (outliers->count == 0 || !repeats_.keeps_order()) continue;
      outliers->first = repeats_.first_position(outliers->first);
    }
    return std::move(result_);
  }

 private:
  template <class T>
  void add_values(std::span<const T> values, const Run& run) {
    const Moments moments = moments_of(values);
    if (std::isfinite(moments.squares)) {
      const long double shift = moments.sum / static_cast<long double>(values.size());
      merge(values.size(), moments.min, moments.max, values[0] + shift,
            std::max(0.0L, moments.squares - (moments.sum * shift)));
      return;
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (std::isfinite(values[i])) {
        add_one(values[i]);
        continue;
      }
      Outliers& outliers = std::isnan(values[i]) ? result_.nan : result_.inf;
      outliers.count += times_;
      // Where the order is kept, take() converts only the lowest position.
      const uint64_t stored = run.position + (i * run.step);
      outliers.first = std::min(outliers.first,
                                repeats_.keeps_order() ? stored : repeats_.first_position(stored));
    }
  }

  void add_one(long double value) { merge(1, value, value, value, 0); }

  void merge(uint64_t count, long double min, long double max, long double mean,
             long double squares) {
    count *= times_;
    squares *= times_;
    Statistics& all = result_;
    all.min = all.finite == 0 ? min : std::min(all.min, min);
    all.max = all.finite == 0 ? max : std::max(all.max, max);
    const auto before = static_cast<long double>(all.finite);
    all.finite += count;
    const long double share =
        static_cast<long double>(count) / static_cast<long double>(all.finite);
    const long double distance = mean - all.mean;
    all.mean += distance * share;
    all.squares += squares + (distance * distance * before * share);
  }

  const DType& dtype_;
  Repeats& repeats_;
  uint64_t times_ = 1;  // of the run that is being added
  uint64_t mean_gap_;
  uint64_t until_sample_;
  std::mt19937_64 chance_;
  std::vector<double> widened_;
  Statistics result_;
};

// A mask need not repeat where the elements do, so each element is read.
Statistics measure_unmasked(Memory& memory, const View& view, const Progress& progress,
                            Sampling sampling) {
  Repeats none({.dtype = view.dtype,
                .shape = view.shape,
                .strides = contiguous_strides(view.shape, view.dtype.size)});
  Accumulator accumulator(view, none, sampling);
  for_each_unmasked_run(memory, view, [&](const Run& run) { accumulator.add(run, 1); }, progress);
  Statistics result = accumulator.take();
  result.masked = view.count() - result.finite - result.nan.count - result.inf.count;
  return result;
}

}  // namespace

Statistics measure(Memory& memory, const View& view, const Progress& progress, Sampling sampling) {
  require_numbers(view);
  if (view.mask) return measure_unmasked(memory, view, progress, sampling);
  Repeats repeats(view);
  Accumulator accumulator(view, repeats, sampling);
  const std::function add = [&](const Run& part, uint64_t times) { accumulator.add(part, times); };
  for_each_run(
      memory, repeats.stored(), [&](const Run& run) { repeats.split(run, add); }, progress);
  return accumulator.take();
}

}  // namespace pyext::tensor
