// The vector loops behind measure(), with each instruction set that this processor has, against
// decoding one element at a time.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "inspect/tensor/measure_options.h"
#include "inspect/tensor/moments.h"
#include "own_memory.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace pyext::tensor {
namespace {

using Patterns = std::vector<uint64_t>;

Statistics one_at_a_time(const DType& dtype, const Patterns& patterns) {
  Statistics all;
  std::vector<long double> finite;
  for (size_t i = 0; i < patterns.size(); ++i) {
    const Bytes element = std::as_bytes(std::span(&patterns[i], 1)).first(dtype.size);
    const long double value =
        dtype.can_be_nan() ? real_value(dtype, element) : integer_value(dtype, element);
    Outliers& outliers = std::isnan(value) ? all.nan : all.inf;
    if (std::isfinite(value)) {
      finite.push_back(value);
    } else if (outliers.count++ == 0) {
      outliers.first = i;
    }
  }
  all.finite = finite.size();
  if (finite.empty()) return all;
  all.min = std::ranges::min(finite);
  all.max = std::ranges::max(finite);
  long double shift = 0;
  for (const long double value : finite) shift += value - all.min;
  shift /= all.finite;
  all.mean = all.min + shift;
  for (const long double value : finite)
    all.squares += (value - all.min - shift) * (value - all.min - shift);
  return all;
}

void expect_same_moments(const Moments& found, const Statistics& wanted) {
  EXPECT_EQ(found.count, wanted.finite);
  EXPECT_EQ(found.min, wanted.min);
  EXPECT_EQ(found.max, wanted.max);
  // Equal elements leave no room for error. The second terms allow for a mean in 64 bits.
  const long double range = wanted.max - wanted.min;
  const long double last_bits = range > 0 ? std::abs(wanted.mean) * 0x1p-60L : 0;
  EXPECT_LE(std::abs(found.mean - wanted.mean), (range * 1e-14L) + last_bits);
  EXPECT_LE(
      std::abs(found.squares - wanted.squares),
      (wanted.squares * 1e-10L) + (wanted.finite > 30'000 ? last_bits * range * wanted.finite : 0));
}

struct EachDType : testing::TestWithParam<const char*> {
  // The elements start `offset` bytes after an aligned address, and end with their allocation.
  Bytes store(const Patterns& patterns, size_t offset) {
    storage = std::vector<std::byte>(offset + (patterns.size() * dtype.size));
    for (size_t i = 0; i < patterns.size(); ++i)
      std::memcpy(&storage[offset + (i * dtype.size)], &patterns[i], dtype.size);
    memory.forget();
    return Bytes(storage).subspan(offset);
  }

  void expect_right(const Patterns& patterns, size_t offset = 1) {
    const Statistics wanted = one_at_a_time(dtype, patterns);
    const Bytes elements = store(patterns, offset);
    for (const InstructionSet instructions : supported_instruction_sets()) {
      SCOPED_TRACE(testing::Message()
                   << patterns.size() << " elements from pattern " << patterns.at(0)
                   << ", instruction set " << static_cast<int>(instructions));
      if (!dtype.can_be_nan()) {
        expect_same_moments(integer_moments(dtype, elements, instructions), wanted);
        continue;
      }
      const FloatFigures found = float_figures(dtype, elements, instructions);
      expect_same_moments(found.finite, wanted);
      for (const OutlierCounts counts :
           {found.outliers, count_outliers(dtype, elements, instructions)})
        EXPECT_EQ(std::pair(counts.nan, counts.inf), std::pair(wanted.nan.count, wanted.inf.count));
    }
  }

  void expect_right(const View& view, const Statistics& wanted) {
    for (const InstructionSet instructions : supported_instruction_sets()) {
      SCOPED_TRACE(index_text(view.strides) + std::to_string(static_cast<int>(instructions)));
      const Statistics found = measure_with({.instructions = instructions}, memory, view);
      expect_same_moments({found.finite, found.min, found.max, found.mean, found.squares}, wanted);
      EXPECT_EQ(outliers_text(found, view), outliers_text(wanted, view));
      const Statistics counts = measure_with({Sampling::kNone, true, instructions}, memory, view);
      EXPECT_EQ(counts.finite, wanted.finite);
      EXPECT_EQ(outliers_text(counts, view), outliers_text(wanted, view));
    }
  }

  View view_of(Bytes elements, std::vector<int64_t> shape, std::vector<int64_t> strides) const {
    return {.dtype = dtype,
            .shape = std::move(shape),
            .data = address_of(elements.data()),
            .strides = in_bytes(std::move(strides), dtype.size)};
  }

  // All patterns of 8 or 16 bits. Of more bits, those around each place where the meaning changes.
  Patterns notable_patterns() const {
    Patterns patterns;
    if (dtype.size <= 2) {
      patterns.resize(2 * top_bit);
      std::iota(patterns.begin(), patterns.end(), 0);
      return patterns;
    }
    const uint64_t smallest_normal = uint64_t{1} << dtype.format.mantissa_bits;
    for (const uint64_t place : {uint64_t{0}, smallest_normal, top_bit - smallest_normal,
                                 top_bit / 2, uint64_t{1} << 32, uint64_t{1} << 53}) {
      for (const uint64_t sign : {uint64_t{0}, top_bit})
        patterns.insert(patterns.end(), {(place - 1) ^ sign, place ^ sign, (place + 1) ^ sign});
    }
    return patterns;
  }

  // Some of notable_patterns(), with all extremes, an infinity and a NaN among them.
  Patterns extremes() const {
    const uint64_t infinity = top_bit - (uint64_t{1} << dtype.format.mantissa_bits);
    return {
        0, 1, top_bit - 1, top_bit, ~uint64_t{0}, infinity, infinity - 1, top_bit + infinity - 1};
  }

  // Finite, of both signs, and such that the squares of a float64 do not overflow.
  Patterns ordinary(size_t count) {
    const uint64_t cleared = (top_bit / 16) * (dtype.size == 8 ? 7 : 4);  // bits of the exponent
    Patterns patterns(count);
    for (uint64_t& each : patterns)
      each = dtype.can_be_nan() ? (chance() | (top_bit / 2)) & ~cleared : chance();
    return patterns;
  }

  DType dtype = DType::named(GetParam());
  uint64_t top_bit = uint64_t{1} << ((8 * dtype.size) - 1);
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must be repeatable
  std::mt19937_64 chance{1};
  std::vector<std::byte> storage;
  OwnMemory own;
  Memory memory{own};
};

// In a sum of all patterns, the large ones would hide an error in a small one. So each is also
// measured alone, as often as fills the widest loop and leaves a rest.
TEST_P(EachDType, HasTheValueOfEachPattern) {
  for (const uint64_t pattern : notable_patterns()) {
    constexpr uint64_t kCopies = 67;
    const Statistics wanted = one_at_a_time(dtype, {pattern});
    const Bytes elements = store(Patterns(kCopies, pattern), pattern % 4);
    for (const InstructionSet instructions : supported_instruction_sets()) {
      const auto [found, outliers] =
          dtype.can_be_nan() ? float_figures(dtype, elements, instructions)
                             : FloatFigures{integer_moments(dtype, elements, instructions)};
      const OutlierCounts counted =
          dtype.can_be_nan() ? count_outliers(dtype, elements, instructions) : outliers;
      ASSERT_TRUE(found.count == kCopies * wanted.finite && found.min == wanted.min &&
                  found.max == wanted.max && found.mean == wanted.mean && found.squares == 0 &&
                  outliers.nan == kCopies * wanted.nan.count &&
                  outliers.inf == kCopies * wanted.inf.count && counted.nan == outliers.nan &&
                  counted.inf == outliers.inf)
          << "pattern " << pattern << ", instruction set " << static_cast<int>(instructions);
    }
  }
}

TEST_P(EachDType, HasTheFiguresOfAllPatternsTogether) {
  Patterns patterns = notable_patterns();
  expect_right(patterns);
  for (auto first = patterns.begin(); patterns.end() - first >= 131; first += 131)
    expect_right(Patterns(first, first + 131));
  std::ranges::shuffle(patterns, chance);
  patterns.push_back(0);
  expect_right(patterns, 3);
}

TEST_P(EachDType, TakesAnyLengthAndStart) {
  for (size_t count = 1; count < 200; ++count) expect_right(ordinary(count), count % 64);
  for (const size_t count : {2689U, 5375U, 5376U, 5377U, 32'769U, 70'001U})
    expect_right(ordinary(count), count % 7);
}

TEST_P(EachDType, FindsAnExtremeInAnyLane) {
  for (const uint64_t extreme : extremes()) {
    for (size_t place = 0; place < 131; ++place) {
      Patterns patterns(131, top_bit / 2);
      patterns[place] = extreme;
      expect_right(patterns);
    }
  }
}

TEST_P(EachDType, OverflowsNoSumOrCounter) {
  const Patterns ends = extremes();
  for (size_t i = 0; i < ends.size(); ++i) {
    Patterns patterns(70'001, ends[i]);
    std::fill(patterns.begin() + 66'000, patterns.end(), ends[(i + 1) % ends.size()]);
    expect_right(patterns);
  }
}

TEST_P(EachDType, FindsAFewNumbersAfterManyOutliers) {
  Patterns patterns(20'001, dtype.format.specials == FloatFormat::Specials::kNanIsNegativeZero
                                ? top_bit
                                : ~uint64_t{0});
  for (const size_t place : {12'345U, 12'346U, 20'000U}) patterns[place] = ordinary(1)[0];
  expect_right(patterns);
}

TEST_P(EachDType, KeepsASmallDeviationFromALargeMean) {
  const uint64_t large = extremes()[6] - (dtype.size == 8 ? top_bit / 3 : 0);
  for (const size_t place : {0U, 20'000U}) {
    Patterns patterns(29'999, large);
    patterns[place] = large - 1;
    expect_right(patterns);
  }
}

TEST_P(EachDType, FollowsStridesAndBroadcasts) {
  Patterns stored = ordinary(20'000);
  for (const uint64_t extreme : extremes()) stored[2000 + (chance() % 6000)] = extreme;
  const Bytes elements = store(stored, 1);
  const std::vector<std::array<int64_t, 2>> layouts{{101, 1}, {1, 83}, {203, 2},  {0, 79},
                                                    {97, 0},  {60, 1}, {-101, -1}};
  for (const auto [down, across] : layouts) {
    const int64_t start = down < 0 ? 9000 : 0;
    Patterns shown;
    for (int64_t i = 0; i < int64_t{83} * 101; ++i)
      shown.push_back(
          stored.at(static_cast<size_t>(start + (i / 101 * down) + (i % 101 * across))));
    expect_right(view_of(elements.subspan(static_cast<size_t>(start) * dtype.size), {83, 101},
                         {down, across}),
                 one_at_a_time(dtype, shown));
  }
}

TEST_P(EachDType, LeavesOutMaskedElements) {
  Patterns stored = ordinary(9001);
  for (int round = 0; round < 4; ++round) {
    for (const uint64_t extreme : extremes()) stored[chance() % stored.size()] = extreme;
  }
  std::vector<std::byte> mask(stored.size());
  Patterns shown;
  std::vector<uint64_t> positions;
  for (size_t i = 0; i < stored.size(); ++i) {
    mask[i] = std::byte{i < 3000 ? chance() % 2 == 0 : i % 1000 == 0};
    if (mask[i] != std::byte{0}) continue;
    shown.push_back(stored[i]);
    positions.push_back(i);
  }
  Statistics wanted = one_at_a_time(dtype, shown);
  for (Outliers* outliers : {&wanted.nan, &wanted.inf}) {
    if (outliers->count > 0) outliers->first = positions[outliers->first];
  }
  View view = view_of(store(stored, 1), {9001}, {1});
  view.mask = std::make_shared<View>(View{.dtype = DType::named("bool"),
                                          .shape = {9001},
                                          .data = address_of(mask.data()),
                                          .strides = {1}});
  expect_right(view, wanted);
  EXPECT_EQ(measure(memory, view).masked, stored.size() - shown.size());
}

#ifdef __x86_64__
TEST_P(EachDType, KeepsSubnormalsInAProcessThatFlushesThem) {
  const Patterns patterns{1, 2, 3};
  const Statistics wanted = one_at_a_time(dtype, patterns);
  const View view = view_of(store(patterns, 0), {3}, {1});
  constexpr unsigned kFlush = 0x8040;  // the bits FTZ and DAZ
  const unsigned before = _mm_getcsr();
  _mm_setcsr(before | kFlush);
  expect_right(view, wanted);
  EXPECT_EQ(_mm_getcsr() & kFlush, kFlush);
  _mm_setcsr(before);
}
#endif

TEST(ComplexStatistics, AreThoseOfTheMagnitudes) {
  std::vector<std::array<float, 2>> numbers(1001, {3, -4});
  numbers[500] = {INFINITY, NAN};
  numbers[700] = {0, -INFINITY};
  numbers[1000] = {5, 12};
  OwnMemory own;
  Memory memory(own);
  const View view{.dtype = DType::named("complex64"),
                  .shape = {1001},
                  .data = address_of(numbers.data()),
                  .strides = {8}};
  const Statistics found = measure(memory, view);
  EXPECT_EQ(outliers_text(found, view), "1 NaN, the first at [500]; 1 Inf, the first at [700]");
  EXPECT_EQ(std::tuple(found.finite, found.min, found.max), std::tuple(999, 5, 13));
}

INSTANTIATE_TEST_SUITE_P(Statistics, EachDType,
                         testing::Values("bool", "int8", "uint8", "int16", "uint16", "int32",
                                         "uint32", "int64", "uint64", "float8_e5m2", "float8_e4m3",
                                         "float8_e3m4", "float8_e4m3fn", "float8_e8m0fnu",
                                         "float8_e5m2fnuz", "float8_e4m3fnuz", "float8_e4m3b11fnuz",
                                         "float16", "bfloat16", "float32", "float64"),
                         [](const auto& each) { return std::string(each.param); });

}  // namespace
}  // namespace pyext::tensor
