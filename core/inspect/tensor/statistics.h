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
  uint64_t masked = 0;         // these are in no other figure
  std::vector<double> sample;  // all of them, or of a large view a random few
};

enum class Sampling : uint8_t { kNone, kForHistogram };

// In one pass over the memory that the view covers, however often the view repeats it. Masked
// elements are left out.
Statistics measure(Memory& memory, const View& view, const Progress& progress = {},
                   Sampling sampling = Sampling::kForHistogram);

// "3 NaN, the first at [0, 2]"; empty if there are none.
std::string outliers_text(const Statistics& statistics, const View& view);

// The figures by name, in two parts.
struct Figures {
  using List = std::vector<std::pair<std::string, std::string>>;

  List counts;
  List measures;
  std::string subject;  // of the measures, as in "finite values"; empty if that is all elements
};
Figures figures_of(const Statistics& statistics, const View& view);

struct Bin {
  std::string low;
  std::string high;
  uint64_t count = 0;
};
struct Histogram {
  std::vector<Bin> bins;     // none if all values are equal
  bool is_by_value = false;  // each bin has one whole number, which is both of its edges
  size_t sample_size = 0;    // 0 if it counts all finite values
  int digits = 0;            // of an edge
};
Histogram histogram_of(const Statistics& statistics, const DType& dtype);

// The figures and a histogram, over several lines.
std::string statistics_text(const Statistics& statistics, const View& view);

}  // namespace pyext::tensor
