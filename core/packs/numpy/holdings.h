#pragma once

#include "inspect/heap/holdings.h"
#include "packs/numpy/arrays.h"
#include "packs/numpy/descriptor.h"

namespace pyext::numpy {

// Tells py-memory what an array holds: its own data or its base, and the objects among its items.
class ArrayHoldings final : public heap::HoldingsReader {
 public:
  explicit ArrayHoldings(Values& values) : values_(values) {}

  bool describes(const cpython::Type& type) override;
  using HoldingsReader::describe;
  void describe(cpython::Object object, const cpython::Type& type,
                heap::Holdings& holdings) override;

 private:
  struct Size {
    uint64_t count = 0;
    uint64_t bytes = 0;
    bool has_objects = false;
  };

  Size size_of(cpython::Object object, const NumpyArray& array);

  Values& values_;
  Descriptor last_descriptor_;  // which most arrays share with the one before
};

}  // namespace pyext::numpy
