#include <array>
#include <bit>
#include <limits>

#include "inspect/tensor/lanes.h"
#include "inspect/tensor/moments.h"

namespace pyext::tensor {
namespace {

// An int32_t holds the sum of this many 16-bit integers, or of the squares of this many bytes.
constexpr size_t kIntegersInBlock = size_t{1} << 15;

Moments boolean_moments(Bytes block) {
  uint16_t trues = 0;
  for (const std::byte element : block)
    trues = static_cast<uint16_t>(trues + (element != std::byte{0}));
  const long double mean = trues / static_cast<long double>(block.size());
  return {block.size(), trues == block.size() ? 1.0L : 0.0L, trues > 0 ? 1.0L : 0.0L, mean,
          mean * static_cast<long double>(block.size() - trues)};
}

// Of 8 or 16 bits, for which both sums are exact.
template <class T>
struct NarrowIntegerSums {
  T min = std::numeric_limits<T>::max();
  T max = std::numeric_limits<T>::min();
  int32_t plain = 0;
  uint64_t squares = 0;

  void add(Bytes block, T flip) {
    for (size_t i = 0; i < block.size() / sizeof(T); ++i) {
      const auto value = static_cast<T>(load_element<T>(block, i) ^ flip);
      min = std::min(min, value);
      max = std::max(max, value);
      plain += value;
      squares += static_cast<uint32_t>(value * value);
    }
  }

  // The same for bytes, but faster: x86 has an instruction for the dot product of 16-bit lanes.
  void add_pairs(Bytes block, T flip) {
    const auto flips = static_cast<int16_t>(static_cast<uint8_t>(flip) * 0x101);
    std::array<int32_t, 2> pair_squares{};
    for (size_t i = 0; i < block.size() / 2; ++i) {
      const auto pair = static_cast<int16_t>(load_element<int16_t>(block, i) ^ flips);
      const auto high = static_cast<int16_t>(pair >> 8);
      const auto low = static_cast<int16_t>(static_cast<int16_t>(pair << 8) >> 8);
      plain += static_cast<int16_t>(high + low);
      pair_squares[0] += high * high;
      pair_squares[1] += low * low;
    }
    squares += static_cast<uint32_t>(pair_squares[0] + pair_squares[1]);
    for (size_t i = 0; i < block.size(); ++i) {
      const auto value = static_cast<T>(load_element<T>(block, i) ^ flip);
      min = std::min(min, value);
      max = std::max(max, value);
    }
    add(block.last(block.size() % 2), flip);
  }
};

template <class T>
Moments narrow_integer_moments(Bytes block, T flip) {
  NarrowIntegerSums<T> sums;
  if constexpr (sizeof(T) == 1) {
    sums.add_pairs(block, flip);
  } else {
    sums.add(block, flip);
  }
  const size_t count = block.size() / sizeof(T);
  const auto size = static_cast<long double>(count);
  const uint64_t spread =
      (count * sums.squares) - static_cast<uint64_t>(int64_t{sums.plain} * sums.plain);
  const long double offset = -static_cast<long double>(flip);
  return {count, sums.min + offset, sums.max + offset, (sums.plain + (offset * size)) / size,
          spread / size};
}

// The double nearest to `value - pivot`, which may take 65 bits. Only AVX-512 and NEON convert
// integers of 64 bits, so each half goes into the mantissa of 2^52, which then cancels.
inline double wide_distance(uint64_t value, uint64_t pivot) {
  const auto half = [](uint64_t bits) {
    return std::bit_cast<double>(bits | std::bit_cast<uint64_t>(0x1p52));
  };
  return ((half(value >> 32) - half(pivot >> 32)) * 0x1p32) +
         (half(value & UINT32_MAX) - half(pivot & UINT32_MAX));
}

// Of 32 or 64 bits. The sum is exact, and a second pass takes the distances from the mean.
template <class T, size_t kWidth>
Moments wide_integer_moments(Bytes block, T flip) {
  constexpr T kLowest = std::numeric_limits<T>::min();
  const size_t count = block.size() / sizeof(T);
  const auto above_lowest = [&](size_t i) -> uint64_t {
    return static_cast<std::make_unsigned_t<T>>(load_element<T>(block, i) ^ flip ^ kLowest);
  };
  T min = std::numeric_limits<T>::max();
  T max = kLowest;
  uint64_t low_halves = 0;
  uint64_t high_halves = 0;
  for (size_t i = 0; i < count; ++i) {
    min = std::min<T>(min, load_element<T>(block, i) ^ flip);
    max = std::max<T>(max, load_element<T>(block, i) ^ flip);
    low_halves += above_lowest(i) & UINT32_MAX;
    high_halves += above_lowest(i) >> 32;
  }
  const __uint128_t sum = (__uint128_t{high_halves} << 32) + low_halves;
  const auto pivot = static_cast<uint64_t>(sum / count);
  const auto rest = static_cast<long double>(static_cast<uint64_t>(sum) - (pivot * count));
  const Sums sums =
      sums_in_lanes<kWidth>(count, [&](size_t i) { return wide_distance(above_lowest(i), pivot); });
  const auto size = static_cast<long double>(count);
  const long double offset = -static_cast<long double>(flip);
  return {count, min + offset, max + offset, (pivot + (kLowest + offset)) + (rest / size),
          sums.squares - (rest * rest / size)};
}

// T is signed, or bool. An unsigned element is read with its top bit flipped, as a signed one that
// is lower by a fixed offset.
template <class T>
Moments integer_moments_of(const DType& dtype, Bytes elements, InstructionSet instructions) {
  const T flip = dtype.kind == DType::Kind::kUnsigned ? std::numeric_limits<T>::min() : T{};
  Moments moments;
  while (!elements.empty()) {
    const Bytes block = elements.first(std::min(elements.size(), kIntegersInBlock * sizeof(T)));
    moments.merge(run_with(instructions, [&]([[maybe_unused]] auto width) {
      if constexpr (std::is_same_v<T, bool>) {
        return boolean_moments(block);
      } else if constexpr (sizeof(T) <= 2) {
        return narrow_integer_moments(block, flip);
      } else {
        return wide_integer_moments<T, width()>(block, flip);
      }
    }));
    elements = elements.subspan(block.size());
  }
  return moments;
}

}  // namespace

Moments integer_moments(const DType& dtype, Bytes elements, InstructionSet instructions) {
  if (dtype.kind == DType::Kind::kBool)
    return integer_moments_of<bool>(dtype, elements, instructions);
  switch (dtype.size) {
    case 1:
      return integer_moments_of<int8_t>(dtype, elements, instructions);
    case 2:
      return integer_moments_of<int16_t>(dtype, elements, instructions);
    case 4:
      return integer_moments_of<int32_t>(dtype, elements, instructions);
    default:
      return integer_moments_of<int64_t>(dtype, elements, instructions);
  }
}

}  // namespace pyext::tensor
