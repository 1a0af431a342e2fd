#pragma once

#include <bit>
#include <cmath>

#include "inspect/tensor/float_bits.h"
#include "inspect/tensor/lanes.h"
#include "inspect/tensor/moments.h"

// Two classes that sum blocks of finite floats, inside run_with(). They have the same members:
//
// - The constructor takes a *pivot*, which is one of the elements. The moments come from the
//   distances to it, which keeps the digits of a small deviation from a large mean. A further copy
//   of the pivot changes nothing but the count, so it can stand in for a NaN or an infinity.
// - try_add() adds a block, or adds nothing and returns false if it has a NaN or an infinity.
// - moments() takes the number of elements that were not such stand-ins.
namespace pyext::tensor {

// A block is gone through several times, so it and its copy as floats should stay in the
// first-level cache. With a power of two, the copies would compete for the same cache sets.
template <class Bits>
inline constexpr size_t kFloatsInBlock = (size_t{21} << 10) / std::max(sizeof(Bits), sizeof(float));

// From the sums of the distances to the pivot, and of their squares.
inline Moments moments_about(long double pivot, uint64_t count, long double min, long double max,
                             long double sum, long double squares) {
  const long double shift = sum / static_cast<long double>(count);
  return {count, min, max, pivot + shift, std::max(0.0L, squares - (sum * shift))};
}

// For float32 and float64. try_add() also fails if the squares overflow.
template <class Bits, size_t kWidth>
class WideFloatSums {
 public:
  WideFloatSums(const DType&, Bits pivot) : pivot_(std::bit_cast<Float>(pivot)) {}

  bool try_add(Bytes block) {
    const Sums sums = sums_in_lanes<kWidth>(block.size() / sizeof(Float), [&](size_t i) {
      return load_element<Float>(block, i) - double{pivot_};
    });
    if (!std::isfinite(sums.squares)) return false;
    sum_ += sums.plain;
    squares_ += sums.squares;
    add_extremes(block);
    return true;
  }

  Moments moments(uint64_t count) const {
    return moments_about(pivot_, count, min_, max_, sum_, squares_);
  }

 private:
  using Float = std::conditional_t<sizeof(Bits) == sizeof(float), float, double>;

  void add_extremes(Bytes block) {
    using Floats = Lanes<Float, kWidth>;
    if (block.size() >= 2 * kWidth) {
      Floats min = pivot_ - Floats{};
      Floats max = min;
      for (; block.size() >= 2 * kWidth; block = block.subspan(2 * kWidth)) {
        Floats one;
        Floats other;
        std::memcpy(&one, block.data(), kWidth);
        std::memcpy(&other, block.data() + kWidth, kWidth);
        const Floats lower = one < other ? one : other;
        const Floats higher = one > other ? one : other;
        min = min < lower ? min : lower;
        max = max > higher ? max : higher;
      }
      for (size_t lane = 0; lane < kWidth / sizeof(Float); ++lane) {
        min_ = std::min(min_, Float{min[lane]});
        max_ = std::max(max_, Float{max[lane]});
      }
    }
    for (size_t i = 0; i < block.size() / sizeof(Float); ++i) {
      min_ = std::min(min_, load_element<Float>(block, i));
      max_ = std::max(max_, load_element<Float>(block, i));
    }
  }

  Float pivot_;
  Float min_ = pivot_;
  Float max_ = pivot_;
  long double sum_ = 0;
  long double squares_ = 0;
};

// For floats of 8 and 16 bits. They have so few digits that their sums in a double are exact
// whenever they lie close together. So the pivot is subtracted only once, from the sums.
template <class Bits, size_t kWidth>
class SmallFloatSums {
 public:
  SmallFloatSums(const DType& dtype, Bits pivot) : dtype_(dtype), pivot_(pivot) {}

  bool try_add(Bytes block) {
    const size_t count = block.size() / sizeof(Bits);
    Extremes extremes = extremes_;
    for (size_t i = 0; i < count; ++i) extremes.add(load_element<Bits>(block, i));
    // In each format, the patterns that are not finite lie at one of these three ends.
    if (!bits_.is_finite(extremes.max) ||
        !bits_.is_finite(static_cast<Bits>(extremes.signed_max)) ||
        !bits_.is_finite(static_cast<Bits>(extremes.signed_min))) {
      return false;
    }
    extremes_ = extremes;
    alignas(kWidth) std::array<float, kFloatsInBlock<Bits>> scaled;
    widen(block, scaled.data());
    const Sums sums = sums_in_lanes<kWidth>(count, [&](size_t i) { return double{scaled[i]}; });
    scaled_sum_ += sums.plain;
    scaled_squares_ += sums.squares;
    added_ += count;
    return true;
  }

  Moments moments(uint64_t count) const {
    const auto [min, max] = std::minmax({value_of(extremes_.min), value_of(extremes_.max),
                                         value_of(static_cast<Bits>(extremes_.signed_min)),
                                         value_of(static_cast<Bits>(extremes_.signed_max))});
    const long double scale =
        std::bit_cast<double>(static_cast<uint64_t>(1023 + 127 - dtype_.format.bias) << 52);
    const long double pivot = value_of(pivot_);
    const long double sum = scaled_sum_ * scale;
    const long double distances = sum - (pivot * added_);
    return moments_about(pivot, count, min, max, distances,
                         (scaled_squares_ * scale * scale) - (pivot * sum) - (pivot * distances));
  }

 private:
  using Signed = std::make_signed_t<Bits>;

  // Of the bits as integers. The lowest and the highest float are among these four.
  struct Extremes {
    Bits min;
    Bits max = min;
    Signed signed_min = static_cast<Signed>(min);
    Signed signed_max = signed_min;

    void add(Bits bits) {
      min = std::min(min, bits);
      max = std::max(max, bits);
      signed_min = std::min(signed_min, static_cast<Signed>(bits));
      signed_max = std::max(signed_max, static_cast<Signed>(bits));
    }
  };

  double value_of(Bits bits) const {
    return float_value(dtype_, std::as_bytes(std::span(&bits, 1)));
  }

  // Moves the sign, exponent and mantissa of each element to their places in a float. The exponent
  // keeps its bias, so the float is the element times 2^(bias - 127), for a subnormal one too.
  void widen(Bytes block, float* scaled) const {
    if (!FloatBits<Bits>::has_sign(dtype_.format)) {
      // float8_e8m0fnu is only an exponent. Its 0 stands for 2^-127, a subnormal float.
      for_each_at_top(block, scaled, [](auto& top) {
        top = (top >> 1) & (0xff << 23);
        top = top > (1 << 22) ? top : (1 << 22);
      });
      return;
    }
    const int gap = 8 - dtype_.format.exponent_bits;
    const int32_t mask = INT32_MIN | (std::numeric_limits<Signed>::max() << kBelowTop >> gap);
    for_each_at_top(block, scaled, [=](auto& top) { top = (top >> gap) & mask; });
  }

  // `convert` gets an element as the top of an int32_t, with anything below it, and changes that
  // into the bits of a float. It also gets whole vectors, whose results are stored out of order.
  template <class Convert>
  static void for_each_at_top(Bytes block, float* results, const Convert& convert) {
    constexpr size_t kInWord = sizeof(uint32_t) / sizeof(Bits);
    constexpr size_t kWords = kWidth / sizeof(uint32_t);
    const size_t count = block.size() / sizeof(Bits);
    size_t i = 0;
    for (; i + (kWords * kInWord) <= count; i += kWords * kInWord) {
      Lanes<uint32_t, kWidth> words;
      std::memcpy(&words, block.data() + (i * sizeof(Bits)), kWidth);
#pragma GCC unroll 4
      for (size_t part = 0; part < kInWord; ++part) {
        auto tops =
            __builtin_convertvector(words << (part * 8 * sizeof(Bits)), Lanes<int32_t, kWidth>);
        convert(tops);
        std::memcpy(results + i + (part * kWords), &tops, kWidth);
      }
    }
    for (; i < count; ++i) {
      auto top = static_cast<int32_t>(uint32_t{load_element<Bits>(block, i)} << kBelowTop);
      convert(top);
      results[i] = std::bit_cast<float>(top);
    }
  }

  static constexpr int kBelowTop = 32 - (8 * sizeof(Bits));

  const DType& dtype_;
  FloatBits<Bits> bits_{dtype_.format};
  Bits pivot_;
  Extremes extremes_{pivot_};
  uint64_t added_ = 0;
  long double scaled_sum_ = 0;
  long double scaled_squares_ = 0;
};

}  // namespace pyext::tensor
