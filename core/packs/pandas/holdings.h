#pragma once

#include "inspect/heap/holdings.h"

namespace pyext::pandas {

// pandas keeps its data in NumPy's and Arrow's arrays, which py-memory finds by itself.
class FrameHoldings final : public heap::HoldingsReader {
 public:
  bool describes(const cpython::Type& /*type*/) override { return false; }
  using HoldingsReader::describe;
  void describe(cpython::Object /*object*/, const cpython::Type& /*type*/,
                heap::Holdings& /*holdings*/) override {}

  // So a holder is `frame`, and not `frame._mgr`.
  bool is_inside(const cpython::Type& type) override {
    return type.derives_from("pandas._libs.internals.BlockManager") ||
           type.name == "SingleBlockManager";
  }

  // An index's engine may have a hash table, and a parser has its buffers.
  bool allocates_little(const cpython::Type& type) override {
    const std::string& name = type.native_bases.front();
    return name.starts_with("pandas.") && !name.starts_with("pandas._libs.hashtable.") &&
           !name.starts_with("pandas._libs.parsers.");
  }
};

}  // namespace pyext::pandas
