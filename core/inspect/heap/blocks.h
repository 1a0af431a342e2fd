#pragma once

#include "inspect/heap/graph.h"

namespace pyext::heap {

// Memory that a node has: a pack's block, or the buffer of an object such as a bytearray.
struct Extent {
  uint32_t device = 0;
  Node node = 0;
  AddressRange range;
};

// Gives the blocks their sizes. Where extents overlap, one node gets all the bytes, and
// `by_rank` leads to it in place of the others.
void count_blocks_once(Graph& graph, std::span<Extent> extents, FlatArray<Node>& by_rank);

}  // namespace pyext::heap
