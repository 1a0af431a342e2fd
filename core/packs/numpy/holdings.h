#pragma once

#include "inspect/heap/holdings.h"
#include "inspect/values/values.h"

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
  Values& values_;
};

}  // namespace pyext::numpy
