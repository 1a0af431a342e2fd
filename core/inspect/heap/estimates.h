#pragma once

// Under a budget, the walk reads only the first items of a long container. A leak of millions of
// small objects would then weigh less than one large array, so the items that were read stand for
// the others.

#include "inspect/heap/holders.h"

namespace pyext::heap {

// To each such container and all above it.
void add_unread_items(const Graph& graph, const Forest& forest, FlatArray<uint64_t>& bytes);

// `holders` are those of `partition.shown`, with their contents.
void mark_estimates(const Partition& partition, std::vector<Holder>& holders);

}  // namespace pyext::heap
