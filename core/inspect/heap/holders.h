#pragma once

#include "inspect/heap/descent.h"

namespace pyext::heap {

// The forest on one device, cut into the subtrees of the holders that will be shown.
struct Partition {
  static constexpr uint8_t kNoLabel = 255;

  const Graph& graph;
  const Forest& forest;
  const Places& places;
  uint32_t device = 0;
  FlatArray<uint64_t> bytes;  // as weigh() gives them
  std::vector<Candidate> shown;
  FlatArray<uint8_t> labels;  // of each node: a position in `shown`, or a higher number
};

// At most `count` of them, the largest first.
std::vector<Holder> find_holders(const Graph& graph, const Forest& forest, const Places& places,
                                 uint32_t device, size_t count);

}  // namespace pyext::heap
