#pragma once

#include <algorithm>
#include <cstdint>

#include "inspect/tensor/dtype.h"
#include "inspect/tensor/instruction_set.h"

// The figures of packed, little-endian elements, computed with vector instructions.
namespace pyext::tensor {

// Of finite numbers. All are 0 if there are none.
struct Moments {
  uint64_t count = 0;
  long double min = 0;
  long double max = 0;
  long double mean = 0;
  long double squares = 0;  // the sum of the squared distances from the mean

  // Adds each of the other numbers `times` times.
  void merge(const Moments& other, uint64_t times = 1) {
    if (other.count == 0) return;
    min = count == 0 ? other.min : std::min(min, other.min);
    max = count == 0 ? other.max : std::max(max, other.max);
    const auto before = static_cast<long double>(count);
    count += other.count * times;
    const long double share =
        static_cast<long double>(other.count * times) / static_cast<long double>(count);
    const long double distance = other.mean - mean;
    mean += distance * share;
    squares += (other.squares * times) + (distance * distance * before * share);
  }
};

struct OutlierCounts {
  uint64_t nan = 0;
  uint64_t inf = 0;

  uint64_t total() const { return nan + inf; }
  void operator+=(const OutlierCounts& other) {
    nan += other.nan;
    inf += other.inf;
  }
};

struct FloatFigures {
  Moments finite;
  OutlierCounts outliers;
};

// Also for booleans.
Moments integer_moments(const DType& dtype, Bytes elements, InstructionSet instructions);

// These two are for floats of any size, and not for complex numbers.
FloatFigures float_figures(const DType& dtype, Bytes elements, InstructionSet instructions);
OutlierCounts count_outliers(const DType& dtype, Bytes elements, InstructionSet instructions);

}  // namespace pyext::tensor
