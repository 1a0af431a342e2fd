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

std::string histogram(const Statistics& statistics, const DType& dtype) {
  const long double range = statistics.max - statistics.min;
  if (range == 0 || statistics.sample.empty()) return "";
  const bool one_each = !dtype.can_be_nan() && range < kBins;
  std::vector<uint64_t> counts(one_each ? static_cast<size_t>(range) + 1 : kBins);
  const long double width = one_each ? 1 : range / kBins;
  for (const double value : statistics.sample) {
    const long double bin = std::max(0.0L, (value - statistics.min) / width);
    ++counts[static_cast<size_t>(std::min<long double>(bin, counts.size() - 1))];
  }

  const bool sampled = statistics.sample.size() < statistics.finite;
  std::string text = sampled ? fmt::format("histogram of a random sample of {}:\n",
                                           with_commas(statistics.sample.size()))
                             : "histogram:\n";
  const uint64_t most = std::ranges::max(counts);
  const int digits = digits_for(statistics, 4);
  const auto edge = [&](size_t bin) { return statistics.min + (width * bin); };
  for (size_t bin = 0; bin < counts.size(); ++bin) {
    text += one_each ? fmt::format("{:>11.0f}", edge(bin))
                     : fmt::format(" {0:>{2}.{3}g} to {1:>{2}.{3}g}", edge(bin), edge(bin + 1),
                                   digits + 6, digits);
    const std::string bar(((counts[bin] * kLongestBar) + most - 1) / most, '#');
    text += fmt::format(" {:>8}{}{}\n", with_commas(counts[bin]), bar.empty() ? "" : " ", bar);
  }
  return text;
}

}  // namespace

std::string outliers_text(const Statistics& statistics, const View& view) {
  std::string text = statistics.nan.count > 0 ? describe(statistics.nan, " NaN", view) : "";
  if (statistics.inf.count == 0) return text;
  return text + (text.empty() ? "" : "; ") + describe(statistics.inf, " Inf", view);
}

std::string statistics_text(const Statistics& statistics, const View& view) {
  const DType& dtype = view.dtype;
  std::string text = fmt::format("count  {}\n", with_commas(view.count()));
  if (dtype.can_be_nan()) {
    text += fmt::format("NaN    {}\nInf    {}\n", describe(statistics.nan, "", view),
                        describe(statistics.inf, "", view));
  }
  if (statistics.finite == 0) return text;
  const bool complex = dtype.kind == DType::Kind::kComplex;
  if (complex || statistics.finite < view.count()) {
    text += fmt::format("of the {}{}:\n", statistics.finite < view.count() ? "finite " : "",
                        complex ? "magnitudes" : "values");
  }
  const auto extreme = [&](long double value) {
    return dtype.can_be_nan() ? float_text(dtype, static_cast<double>(value))
                              : fmt::format("{:.0f}", value);
  };
  text += fmt::format("min    {}\nmax    {}\nmean   {:.{}g}\n", extreme(statistics.min),
                      extreme(statistics.max), statistics.mean, digits_for(statistics, 7));
  if (statistics.finite > 1) {
    text += fmt::format("std    {:.7g}\n", std::sqrt(statistics.squares / (statistics.finite - 1)));
  }
  return text + histogram(statistics, dtype);
}

}  // namespace pyext::tensor
