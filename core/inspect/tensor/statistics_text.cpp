#include <algorithm>
#include <cmath>

#include "inspect/tensor/statistics.h"
#include "support/text.h"

namespace pyext::tensor {
namespace {

constexpr size_t kBins = 10;
constexpr size_t kLongestBar = 40;

std::string describe(const Outliers& outliers, std::string_view what, const View& view) {
  std::string count = with_commas(outliers.count) + std::string(what);
  if (outliers.count == 0) return count;
  return fmt::format("{}, the first at {}", count, index_text(unravel(outliers.first, view.shape)));
}

// More than `usual` where the values lie close together, far from 0.
int digits_for(const Statistics& statistics, int usual) {
  const long double range = statistics.max - statistics.min;
  const long double size = std::max(std::abs(statistics.min), std::abs(statistics.max));
  return usual + (range > 0 ? std::clamp(static_cast<int>(std::log10(size / range)), 0, 13) : 0);
}

std::string histogram_text(const Histogram& histogram) {
  if (histogram.bins.empty()) return "";
  std::string text =
      histogram.sample_size > 0
          ? fmt::format("histogram of a random sample of {}:\n", with_commas(histogram.sample_size))
          : "histogram:\n";
  const uint64_t most = std::ranges::max(histogram.bins, {}, &Bin::count).count;
  for (const auto& [low, high, count] : histogram.bins) {
    text += histogram.is_by_value
                ? fmt::format("{:>11}", low)
                : fmt::format(" {0:>{2}} to {1:>{2}}", low, high, histogram.digits + 6);
    const std::string bar(((count * kLongestBar) + most - 1) / most, '#');
    text += fmt::format(" {:>8}{}{}\n", with_commas(count), bar.empty() ? "" : " ", bar);
  }
  return text;
}

std::string lines_of(const Figures::List& figures) {
  std::string text;
  for (const auto& [name, figure] : figures) text += fmt::format("{:<7}{}\n", name, figure);
  return text;
}

}  // namespace

Histogram histogram_of(const Statistics& statistics, const DType& dtype) {
  const long double range = statistics.max - statistics.min;
  if (range == 0 || statistics.sample.empty()) return {};
  const bool one_each = !dtype.can_be_nan() && range < kBins;
  std::vector<Bin> bins(one_each ? static_cast<size_t>(range) + 1 : kBins);
  const long double width = one_each ? 1 : range / kBins;
  for (const double value : statistics.sample) {
    const long double bin = std::max(0.0L, (value - statistics.min) / width);
    ++bins[static_cast<size_t>(std::min<long double>(bin, bins.size() - 1))].count;
  }
  const int digits = digits_for(statistics, 4);
  const auto edge = [&](size_t bin) {
    const long double value = statistics.min + (width * bin);
    return one_each ? fmt::format("{:.0f}", value) : fmt::format("{:.{}g}", value, digits);
  };
  for (size_t i = 0; i < bins.size(); ++i) {
    bins[i].low = edge(i);
    bins[i].high = edge(one_each ? i : i + 1);
  }
  const size_t size = statistics.sample.size();
  return {std::move(bins), one_each, size < statistics.finite ? size : 0, digits};
}

std::string outliers_text(const Statistics& statistics, const View& view) {
  std::string text = statistics.nan.count > 0 ? describe(statistics.nan, " NaN", view) : "";
  if (statistics.inf.count == 0) return text;
  return text + (text.empty() ? "" : "; ") + describe(statistics.inf, " Inf", view);
}

Figures figures_of(const Statistics& statistics, const View& view) {
  const DType& dtype = view.dtype;
  Figures figures{{{"count", with_commas(view.count())}}};
  if (view.mask) figures.counts.emplace_back("masked", with_commas(statistics.masked));
  if (dtype.can_be_nan()) {
    figures.counts.emplace_back("NaN", describe(statistics.nan, "", view));
    figures.counts.emplace_back("Inf", describe(statistics.inf, "", view));
  }
  if (statistics.finite == 0) return figures;
  const bool complex = dtype.kind == DType::Kind::kComplex;
  if (complex || statistics.finite < view.count()) {
    figures.subject = fmt::format("{}{}{}", statistics.masked > 0 ? "unmasked " : "",
                                  statistics.nan.count + statistics.inf.count > 0 ? "finite " : "",
                                  complex ? "magnitudes" : "values");
  }
  const auto extreme = [&](long double value) {
    return dtype.can_be_nan() ? float_text(dtype, static_cast<double>(value))
                              : fmt::format("{:.0f}", value);
  };
  figures.measures = {{"min", extreme(statistics.min)},
                      {"max", extreme(statistics.max)},
                      {"mean", fmt::format("{:.{}g}", statistics.mean, digits_for(statistics, 7))}};
  if (statistics.finite > 1) {
    figures.measures.emplace_back(
        "std", fmt::format("{:.7g}", std::sqrt(statistics.squares / (statistics.finite - 1))));
  }
  return figures;
}

std::string statistics_text(const Statistics& statistics, const View& view) {
  const Figures figures = figures_of(statistics, view);
  return lines_of(figures.counts) +
         (figures.subject.empty() ? "" : fmt::format("of the {}:\n", figures.subject)) +
         lines_of(figures.measures) + histogram_text(histogram_of(statistics, view.dtype));
}

}  // namespace pyext::tensor
