#pragma once

#include <array>
#include <cstddef>
#include <utility>

// Explicit vectors, for what a compiler may not vectorize: it must not reorder a sum of floats.
// These are the generic vectors of GCC and clang, which work on any processor. `kWidth` is a
// vector's size in bytes, and comes from run_with().
namespace pyext::tensor {

// Inside the template that declares such a type, GCC takes it for a plain T.
template <class T, size_t kWidth>
struct LanesOf {
  using Type [[gnu::vector_size(kWidth)]] = T;
};

template <class T, size_t kWidth>
using Lanes = LanesOf<T, kWidth>::Type;

struct Sums {
  double plain = 0;
  double squares = 0;
};

template <size_t kWidth>
struct LaneSums {
  Lanes<double, kWidth> plain{};
  Lanes<double, kWidth> squares{};

  template <class Number, size_t... kLane>
  void add(const Number& number, size_t first, std::index_sequence<kLane...>) {
    const Lanes<double, kWidth> numbers{number(first + kLane)...};
    plain += numbers;
    squares += numbers * numbers;
  }
};

// Of the doubles from `number(0)` to `number(count - 1)`.
template <size_t kWidth, class Number>
Sums sums_in_lanes(size_t count, const Number& number) {
  constexpr size_t kLanes = kWidth / sizeof(double);
  Sums sums;
  size_t i = 0;
  if (count >= 4 * kLanes) {
    // With four independent sums, no addition waits for the one before it.
    std::array<LaneSums<kWidth>, 4> parts{};
    for (; i + (4 * kLanes) <= count; i += 4 * kLanes) {
#pragma GCC unroll 4
      for (size_t part = 0; part < 4; ++part)
        parts[part].add(number, i + (part * kLanes), std::make_index_sequence<kLanes>());
    }
    const auto plain = (parts[0].plain + parts[1].plain) + (parts[2].plain + parts[3].plain);
    const auto squares =
        (parts[0].squares + parts[1].squares) + (parts[2].squares + parts[3].squares);
    for (size_t lane = 0; lane < kLanes; ++lane)
      sums = {sums.plain + plain[lane], sums.squares + squares[lane]};
  }
  for (; i < count; ++i) sums = {sums.plain + number(i), sums.squares + (number(i) * number(i))};
  return sums;
}

}  // namespace pyext::tensor
