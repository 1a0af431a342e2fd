#include <numeric>
#include <optional>

#include "inspect/tensor/float_sums.h"

namespace pyext::tensor {
namespace {

template <class Bits>
Bytes first_block(Bytes elements) {
  return elements.first(std::min(kFloatsInBlock<Bits> * sizeof(Bits), elements.size()));
}

template <class Bits>
OutlierCounts outliers_in_block(const FloatBits<Bits> format, Bytes block) {
  // Counters as narrow as the elements are fastest. Bytes would overflow, so they count by column.
  constexpr size_t kColumns = sizeof(Bits) == 1 ? 64 : 1;
  static_assert(kFloatsInBlock<Bits> / kColumns < std::numeric_limits<Bits>::max());
  std::array<Bits, kColumns> not_finite{};
  std::array<Bits, kColumns> nan{};
  const auto add_row = [&](size_t first, size_t length) {
    for (size_t column = 0; column < length; ++column) {
      const Bits bits = load_element<Bits>(block, first + column);
      not_finite[column] = static_cast<Bits>(not_finite[column] + !format.is_finite(bits));
      nan[column] = static_cast<Bits>(nan[column] + format.is_nan(bits));
    }
  };
  const size_t count = block.size() / sizeof(Bits);
  size_t i = 0;
  for (; i + kColumns <= count; i += kColumns) add_row(i, kColumns);
  add_row(i, count - i);
  const auto total = [](const std::array<Bits, kColumns>& columns) -> uint64_t {
    return std::accumulate(columns.begin(), columns.end(), std::common_type_t<Bits, uint32_t>{0});
  };
  return {total(nan), total(not_finite) - total(nan)};
}

// The index of the first finite element, of which there must be one.
template <class Bits>
size_t first_finite(const FloatBits<Bits> format, Bytes block) {
  size_t i = 0;
  while (!format.is_finite(load_element<Bits>(block, i))) ++i;
  return i;
}

// Nothing if the squares overflow.
template <class Bits, size_t kWidth>
std::optional<FloatFigures> figures_in_blocks(const DType& dtype, Bytes elements) {
  using FloatSums = std::conditional_t<sizeof(Bits) <= 2, SmallFloatSums<Bits, kWidth>,
                                       WideFloatSums<Bits, kWidth>>;
  const FloatBits<Bits> format(dtype.format);
  const size_t count = elements.size() / sizeof(Bits);
  OutlierCounts outliers;
  // The pivot must be finite, so the sums start at the first block that has such an element.
  for (;; elements = elements.subspan(first_block<Bits>(elements).size())) {
    if (elements.empty()) return FloatFigures{{}, outliers};
    if (format.is_finite(load_element<Bits>(elements, 0))) break;
    const OutlierCounts found = outliers_in_block(format, first_block<Bits>(elements));
    if (found.total() * sizeof(Bits) < first_block<Bits>(elements).size()) break;
    outliers += found;
  }
  const Bits pivot = load_element<Bits>(elements, first_finite(format, elements));
  FloatSums sums(dtype, pivot);
  for (Bytes block; !elements.empty(); elements = elements.subspan(block.size())) {
    block = first_block<Bits>(elements);
    if (sums.try_add(block)) continue;
    const OutlierCounts found = outliers_in_block(format, block);
    outliers += found;
    if (found.total() * sizeof(Bits) == block.size()) continue;
    alignas(kWidth) std::array<Bits, kFloatsInBlock<Bits>> finite;
    for (size_t i = 0; i < block.size() / sizeof(Bits); ++i) {
      const Bits bits = load_element<Bits>(block, i);
      finite[i] = format.is_finite(bits) ? bits : pivot;
    }
    if (!sums.try_add(std::as_bytes(std::span(finite)).first(block.size()))) return std::nullopt;
  }
  return FloatFigures{sums.moments(count - outliers.total()), outliers};
}

template <class Bits>
OutlierCounts outliers_in_blocks(const FloatBits<Bits> format, Bytes elements) {
  OutlierCounts outliers;
  for (; !elements.empty(); elements = elements.subspan(first_block<Bits>(elements).size()))
    outliers += outliers_in_block(format, first_block<Bits>(elements));
  return outliers;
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

// Only those of a float64 can.
bool squares_underflow(const Moments& moments) {
  return moments.min < moments.max && moments.max - moments.min < 1e-140L;
}

template <class Function>
auto with_bits_of(const DType& dtype, const Function& function) {
  switch (dtype.size) {
    case 1:
      return function(uint8_t{});
    case 2:
      return function(uint16_t{});
    case 4:
      return function(uint32_t{});
    default:
      return function(uint64_t{});
  }
}

}  // namespace

FloatFigures float_figures(const DType& dtype, Bytes elements, InstructionSet instructions) {
  const std::optional<FloatFigures> figures = with_bits_of(dtype, [&]<class Bits>(Bits) {
    return run_with(instructions,
                    [&](auto width) { return figures_in_blocks<Bits, width()>(dtype, elements); });
  });
  return figures && !squares_underflow(figures->finite) ? *figures
                                                        : figures_one_by_one(dtype, elements);
}

OutlierCounts count_outliers(const DType& dtype, Bytes elements, InstructionSet instructions) {
  return with_bits_of(dtype, [&]<class Bits>(Bits) {
    return run_with(instructions, [&](auto) {
      return outliers_in_blocks(FloatBits<Bits>(dtype.format), elements);
    });
  });
}

}  // namespace pyext::tensor
