#include "inspect/tensor/statistics.h"

#include <algorithm>
#include <array>
#include <cfenv>
#include <cmath>
#include <random>

#include "inspect/tensor/measure_options.h"
#include "inspect/tensor/moments.h"
#include "inspect/tensor/repeats.h"

namespace pyext::tensor {
namespace {

constexpr uint64_t kLargestSample = 250'000;
constexpr size_t kLongestBatchedRun = 1024;  // in bytes

// The sums pass through subnormal floats. A library that was built with -ffast-math makes the
// processor take those for 0, and a debugger's Python may have loaded one.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t saved_{};
};

class Accumulator {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): one tensor is to give one histogram.
  Accumulator(const View& view, Repeats& repeats, const MeasureOptions& options)
      : dtype_(view.dtype),
        real_(dtype_.kind == DType::Kind::kComplex ? DType::named("float64") : dtype_),
        repeats_(repeats),
        options_(options),
        mean_gap_((view.count() + kLargestSample - 1) / kLargestSample),
        until_sample_(options.sampling == Sampling::kNone ? UINT64_MAX : 0) {}

  // The view shows each element of the run `times` times.
  void add(const Run& run, uint64_t times) {
    const size_t count = run.elements.size() / dtype_.size;
    if (dtype_.kind == DType::Kind::kComplex) {
      magnitudes_.resize(count);
      for (size_t i = 0; i < count; ++i) magnitudes_[i] = value_at(dtype_, run, i);
      add_real({std::as_bytes(std::span(magnitudes_)), run.position, run.step}, times);
    } else {
      add_real(run, times);
    }
    for (; until_sample_ < count * times;
         until_sample_ += 1 + (chance_() % ((2 * mean_gap_) - 1))) {
      const double value = value_at(dtype_, run, until_sample_ / times);
      if (std::isfinite(value)) result_.sample.push_back(value);
    }
    until_sample_ -= count * times;
    visited_ += count * times;
  }

  Statistics take() {
    flush_batch();
    for (Outliers* outliers : {&result_.nan, &result_.inf}) {
      if (outliers->count == 0 || !repeats_.keeps_order()) continue;
      outliers->first = repeats_.first_position(outliers->first);
    }
    result_.finite = visited_ - result_.nan.count - result_.inf.count;
    result_.min = finite_.min;
    result_.max = finite_.max;
    result_.mean = finite_.mean;
    result_.squares = finite_.squares;
    return std::move(result_);
  }

 private:
  static double value_at(const DType& dtype, const Run& run, size_t index) {
    return real_value(dtype, run.elements.subspan(index * dtype.size, dtype.size));
  }

  // A mask or a short last dimension makes many short runs, which are measured together.
  void add_real(const Run& run, uint64_t times) {
    const size_t size = run.elements.size();
    if (size > kLongestBatchedRun) {
      add_packed(run.elements, std::span(&run, 1), times);
      return;
    }
    if (times != batch_times_ || batch_size_ + size > batch_.size()) flush_batch();
    std::memcpy(batch_.data() + batch_size_, run.elements.data(), size);
    batch_runs_.push_back({Bytes(batch_).subspan(batch_size_, size), run.position, run.step});
    batch_size_ += size;
    batch_times_ = times;
  }

  void flush_batch() {
    if (batch_size_ > 0) add_packed(Bytes(batch_).first(batch_size_), batch_runs_, batch_times_);
    batch_size_ = 0;
    batch_runs_.clear();
  }

  // `elements` are those of all the runs.
  void add_packed(Bytes elements, std::span<const Run> runs, uint64_t times) {
    if (!real_.can_be_nan()) {
      finite_.merge(integer_moments(real_, elements, options_.instructions), times);
      return;
    }
    const auto [finite, outliers] =
        options_.only_counts
            ? FloatFigures{{}, count_outliers(real_, elements, options_.instructions)}
            : float_figures(real_, elements, options_.instructions);
    finite_.merge(finite, times);
    if (outliers.total() == 0) return;
    result_.nan.count += outliers.nan * times;
    result_.inf.count += outliers.inf * times;
    for (const Run& run : runs) {
      if (outliers.nan > 0) lower_first(result_.nan, FP_NAN, run);
      if (outliers.inf > 0) lower_first(result_.inf, FP_INFINITE, run);
    }
  }

  // Where the order is kept, this notes a position in memory, and take() converts only the lowest.
  void lower_first(Outliers& outliers, int category, const Run& run) {
    const bool keeps_order = repeats_.keeps_order();
    for (size_t i = 0; i < run.elements.size() / real_.size; ++i) {
      const uint64_t stored = run.position + (i * run.step);
      if (keeps_order && stored >= outliers.first) return;
      if (std::fpclassify(value_at(real_, run, i)) != category) continue;
      outliers.first =
          std::min(outliers.first, keeps_order ? stored : repeats_.first_position(stored));
    }
  }

  const DType& dtype_;
  DType real_;  // of what is measured: the elements, or their magnitudes
  Repeats& repeats_;
  MeasureOptions options_;
  uint64_t mean_gap_;
  uint64_t until_sample_;
  std::mt19937_64 chance_;
  std::vector<double> magnitudes_;
  std::array<std::byte, 4096> batch_{};
  size_t batch_size_ = 0;
  uint64_t batch_times_ = 0;
  std::vector<Run> batch_runs_;  // within batch_
  uint64_t visited_ = 0;
  Moments finite_;
  Statistics result_;
};

// A mask need not repeat where the elements do, so each element is read.
Statistics measure_unmasked(Memory& memory, const View& view, const Progress& progress,
                            const MeasureOptions& options) {
  Repeats none({.dtype = view.dtype,
                .shape = view.shape,
                .strides = contiguous_strides(view.shape, view.dtype.size)});
  Accumulator accumulator(view, none, options);
  for_each_unmasked_run(memory, view, [&](const Run& run) { accumulator.add(run, 1); }, progress);
  Statistics result = accumulator.take();
  result.masked = view.count() - result.finite - result.nan.count - result.inf.count;
  return result;
}

}  // namespace

Statistics measure(Memory& memory, const View& view, const Progress& progress, Sampling sampling) {
  return measure_with({.sampling = sampling}, memory, view, progress);
}

Statistics measure_with(const MeasureOptions& options, Memory& memory, const View& view,
                        const Progress& progress) {
  require_numbers(view);
  const DefaultFloatEnvironment environment;
  if (view.mask) return measure_unmasked(memory, view, progress, options);
  Repeats repeats(view);
  Accumulator accumulator(view, repeats, options);
  const std::function add = [&](const Run& part, uint64_t times) { accumulator.add(part, times); };
  for_each_run(
      memory, repeats.stored(), [&](const Run& run) { repeats.split(run, add); }, progress);
  return accumulator.take();
}

}  // namespace pyext::tensor
