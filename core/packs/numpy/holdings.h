#pragma once

#include "inspect/heap/holdings.h"
#include "packs/numpy/arrays.h"
#include "packs/numpy/descriptor.h"

namespace pyext::numpy {

// Tells py-memory what an array holds: its own data or its base, and what its items point to.
class ArrayHoldings final : public heap::HoldingsReader {
 public:
  explicit ArrayHoldings(Values& values) : values_(values) {}

  bool describes(const cpython::Type& type) override;
  using HoldingsReader::describe;
  void describe(cpython::Object object, const cpython::Type& type,
                heap::Holdings& holdings) override;
  bool allocates_little(const cpython::Type& type) override;

 private:
  struct Size {
    uint64_t count = 0;
    uint64_t bytes = 0;
  };

  Size size_of(cpython::Object object, const NumpyArray& array);
  void describe_items(Address data, uint64_t count, heap::Holdings& holdings);

  Values& values_;
  Descriptor last_descriptor_;            // which most arrays share with the one before
  std::vector<uint64_t> object_offsets_;  // within an item of that type
};

}  // namespace pyext::numpy
