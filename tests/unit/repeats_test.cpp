#include "inspect/tensor/repeats.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "fake_target.h"
#include "inspect/tensor/outlier_search.h"
#include "inspect/tensor/statistics.h"

namespace pyext::tensor {
namespace {

// Random views of a few hundred numbers, compared with a visit of each of their elements.
struct RandomViews : testing::Test {
  static constexpr int64_t kMiddle = 1000;

  int64_t between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(chance);
  }

  void fill(int64_t outliers_in_thousand) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      numbers[i] = static_cast<double>(between(-99, 99));
      if (between(0, 999) < outliers_in_thousand) numbers[i] = between(0, 1) ? NAN : INFINITY;
      target.write(FakeTarget::kStart + (8 * i), numbers[i]);
    }
    memory.forget();
  }

  View make_view() {
    View view{"Tensor", DType::named("float64")};
    view.data = FakeTarget::kStart + static_cast<uint64_t>(8 * (kMiddle + between(-99, 99)));
    for (int64_t rank = between(0, 4); rank > 0; --rank) {
      view.shape.push_back(between(1, 12));
      view.strides.push_back(8 * between(-3, 3) * (between(0, 3) == 0 ? 5 : 1));
    }
    return view;
  }

  Statistics visit_each(const View& view) const {
    Statistics all;
    for (uint64_t position = 0; position < view.count(); ++position) {
      int64_t offset = view.data - FakeTarget::kStart;
      const std::vector<int64_t> index = unravel(position, view.shape);
      for (size_t i = 0; i < index.size(); ++i) offset += index[i] * view.strides[i];
      const double value = numbers.at(static_cast<size_t>(offset / 8));
      Outliers& outliers = std::isnan(value) ? all.nan : all.inf;
      if (std::isfinite(value)) {
        all.sample.push_back(value);
      } else if (outliers.count++ == 0) {
        outliers.first = position;
      }
    }
    return all;
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must be repeatable
  std::mt19937 chance{1};
  std::vector<double> numbers = std::vector<double>(2 * kMiddle);
  FakeTarget target;
  Memory memory{target};
};

TEST_F(RandomViews, HaveTheStatisticsOfAllTheirElements) {
  int overlapping = 0;
  for (int round = 0; round < 1000; ++round) {
    if (round % 10 == 0) fill(30);
    const View view = make_view();
    SCOPED_TRACE(index_text(view.shape) + index_text(view.strides));
    overlapping += Repeats(view).keeps_order() ? 0 : 1;
    Statistics wanted = visit_each(view);
    Statistics found = measure(memory, view);
    ASSERT_EQ(outliers_text(found, view), outliers_text(wanted, view));
    std::ranges::sort(wanted.sample);
    std::ranges::sort(found.sample);
    ASSERT_EQ(found.sample, wanted.sample);
    ASSERT_EQ(found.finite, wanted.sample.size());
    if (found.finite == 0) continue;
    long double sum = 0;
    long double squares = 0;
    for (const double value : wanted.sample) sum += value;
    for (const double value : wanted.sample) squares += std::pow(value - (sum / found.finite), 2);
    ASSERT_EQ(found.min, wanted.sample.front());
    ASSERT_EQ(found.max, wanted.sample.back());
    ASSERT_LT(std::abs(found.mean - (sum / found.finite)), 1e-9);
    ASSERT_LT(std::abs(found.squares - squares), 1e-3);
  }
  EXPECT_GT(overlapping, 100);
}

TEST_F(RandomViews, KeepTheirOutliersWhenTheyShareMemory) {
  for (int round = 0; round < 30; ++round) {
    fill(5);
    OutlierSearch search(memory);
    for (int i = 0; i < 30; ++i) {
      const View view = make_view();
      ASSERT_EQ(outliers_text(search.search(view), view), outliers_text(visit_each(view), view));
    }
  }
}

}  // namespace
}  // namespace pyext::tensor
