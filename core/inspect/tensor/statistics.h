#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "inspect/tensor/reader.h"

namespace pyext::tensor {

// Elements of one kind that should not be there.
struct Outliers {
  uint64_t count = 0;
  uint64_t first = UINT64_MAX;  // its position in row-major order
};

// Of the finite elements; of their magnitudes, if they are complex.
struct Statistics {
  uint64_t finite = 0;
  long double min = 0;
  long double max = 0;
  long double mean = 0;
  long double squares = 0;  // the sum of the squared distances from the mean
  Outliers nan;
  Outliers inf;
  std::vector<double> sample;  // all of them, or of a large view a random few
};

enum class Sampling : uint8_t { kNone, kForHistogram };

// In one pass over the memory that the view covers, however often the view repeats it.
Statistics measure(Memory& memory, const View& view, const Progress& progress = {},
                   Sampling sampling = Sampling::kForHistogram);

// "3 NaN, the first at [0, 2]"; empty if there are none.
std::string outliers_text(const Statistics& statistics, const View& view);

// The figures and a histogram, over several lines.
std::string statistics_text(const Statistics& statistics, const View& view);

}  // namespace pyext::tensor
