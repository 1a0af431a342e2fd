#include <numeric>
#include <optional>

#include "inspect/tensor/float_sums.h"

namespace pyext::tensor {
namespace {

template <class Bits>
Bytes block_of_floats(Bytes elements, size_t at) {
  return elements.subspan(at, std::min(kFloatsInBlock * sizeof(Bits), elements.size() - at));
}

// Adds a block's NaNs and infinities to `counts`, and returns whether it has anything else.
template <class Bits>
bool count_in_block(const FloatBits<Bits> format, Bytes block, OutlierCounts& counts) {
  // Narrow counters are faster. They are spread over columns, so that even a byte cannot overflow.
  constexpr size_t kColumns = sizeof(Bits) == 1 ? 64 : 1;
  const size_t count = block.size() / sizeof(Bits);
  std::array<Bits, kColumns> outliers{};
  std::array<Bits, kColumns> nans{};
  const auto add_row = [&](size_t first, size_t length) {
    for (size_t column = 0; column < length; ++column) {
      const Bits bits = load_element<Bits>(block, first + column);
      outliers[column] = static_cast<Bits>(outliers[column] + !format.is_finite(bits));
      nans[column] = static_cast<Bits>(nans[column] + format.is_nan(bits));
    }
  };
  size_t i = 0;
  for (; i + kColumns <= count; i += kColumns) add_row(i, kColumns);
  add_row(i, count - i);
  const auto outlier_count = std::accumulate(outliers.begin(), outliers.end(), std::common_type_t<Bits, uint32_t>{0});
  const auto nan_count = std::accumulate(nans.begin(), nans.end(), std::common_type_t<Bits, uint32_t>{0});
  counts.nan += nan_count;
  counts.inf += outlier_count - nan_count;
  return outlier_count < count;
}

// Nothing if the squares overflow.
template <class Bits, size_t kWidth>
std::optional<FloatFigures> figures_in_blocks(const DType& dtype, Bytes elements) {
  using FloatSums = std::conditional_t<sizeof(Bits) <= 2, SmallFloatSums<Bits, kWidth>,
                                       WideFloatSums<Bits, kWidth>>;
  constexpr size_t kStep = kFloatsInBlock * sizeof(Bits);
  const FloatBits<Bits> format(dtype.format);
  OutlierCounts outliers;
  size_t at = 0;
  if (elements.empty() || !format.is_finite(load_element<Bits>(elements, 0))) {
    for (OutlierCounts counted; at < elements.size(); at += kStep, outliers = counted) {
      if (count_in_block(format, block_of_floats<Bits>(elements, at), counted)) break;
    }
    if (at >= elements.size()) return FloatFigures{{}, outliers};
  }
  size_t first = at / sizeof(Bits);
  while (!format.is_finite(load_element<Bits>(elements, first))) ++first;
  const Bits pivot = load_element<Bits>(elements, first);

  FloatSums sums(dtype, pivot);
  for (; at < elements.size(); at += kStep) {
    const Bytes block = block_of_floats<Bits>(elements, at);
    if (sums.try_add(block) || !count_in_block(format, block, outliers)) continue;
    alignas(kWidth) std::array<Bits, kFloatsInBlock> finite;
    for (size_t i = 0; i < block.size() / sizeof(Bits); ++i) {
      const Bits bits = load_element<Bits>(block, i);
      finite[i] = format.is_finite(bits) ? bits : pivot;
    }
    if (!sums.try_add(std::as_bytes(std::span(finite)).first(block.size()))) return std::nullopt;
  }
  const uint64_t count = (elements.size() / sizeof(Bits)) - outliers.nan - outliers.inf;
  return FloatFigures{sums.moments(count), outliers};
}

// In long doubles, which have the range for the square of any double.
FloatFigures figures_one_by_one(const DType& dtype, Bytes elements) {
  FloatFigures figures;
  for (size_t at = 0; at < elements.size(); at += dtype.size) {
    const double value = float_value(dtype, elements.subspan(at, dtype.size));
    if (std::isfinite(value)) {
      figures.finite.merge({1, value, value, value, 0});
    } else {
      ++(std::isnan(value) ? figures.outliers.nan : figures.outliers.inf);
    }
  }
  return figures;
}

bool squares_underflow(const Moments& moments) {
  return moments.min < moments.max && moments.max - moments.min < 1e-140L;
}

template <class Function>
auto with_bits_of(const DType& dtype, const Function& function) {
  switch (dtype.size) {
    case 1: return function(uint8_t{});
    case 2: return function(uint16_t{});
    case 4: return function(uint32_t{});
    default: return function(uint64_t{});
  }
}

}  // namespace

FloatFigures float_figures(const DType& dtype, Bytes elements, InstructionSet instructions) {
  const std::optional<FloatFigures> figures = with_bits_of(dtype, [&]<class Bits>(Bits) {
    return run_with(instructions, [&](auto width) { return figures_in_blocks<Bits, width()>(dtype, elements); });
  });
  return figures && !squares_underflow(figures->finite) ? *figures : figures_one_by_one(dtype, elements);
}

OutlierCounts count_outliers(const DType& dtype, Bytes elements, InstructionSet instructions) {
  return with_bits_of(dtype, [&]<class Bits>(Bits) {
    return run_with(instructions, [&](auto) {
      const FloatBits<Bits> format(dtype.format);
      OutlierCounts counts;
      for (size_t at = 0; at < elements.size(); at += kFloatsInBlock * sizeof(Bits))
        count_in_block(format, block_of_floats<Bits>(elements, at), counts);
      return counts;
    });
  });
}

}  // namespace pyext::tensor
