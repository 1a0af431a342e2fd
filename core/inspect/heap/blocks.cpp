#include "inspect/heap/blocks.h"

namespace pyext::heap {
namespace {

void count_cluster(Graph& graph, std::span<const Extent> cluster, uint64_t bytes,
                   FlatArray<Node>& by_rank) {
  const auto is_block = [&](const Extent& each) { return !graph.shape(each.node).is_object(); };
  // A Python object has counted its buffer already.
  const Node owner = std::ranges::max_element(cluster, {}, [&](const Extent& each) {
                       return std::pair(!is_block(each), each.range.end - each.range.start);
                     })->node;
  for (const Extent& each : cluster) {
    if (!is_block(each)) continue;
    Graph::Record& record = graph.records[each.node];
    by_rank[graph.addresses.rank(record.key)] = owner;
    if (each.node != owner) continue;
    graph.set_bytes(owner, bytes);
    ++graph.tallies[record.shape].count;
    graph.tallies[record.shape].bytes += bytes;
  }
}

}  // namespace

void count_blocks_once(Graph& graph, std::span<Extent> extents, FlatArray<Node>& by_rank) {
  std::ranges::sort(extents, {},
                    [](const Extent& each) { return std::pair(each.device, each.range.start); });
  for (auto first = extents.begin(); first != extents.end();) {
    Address end = first->range.end;
    auto last = first + 1;
    for (; last != extents.end() && last->device == first->device && last->range.start < end;
         ++last)
      end = std::max(end, last->range.end);
    count_cluster(graph, {first, last}, static_cast<uint64_t>(end - first->range.start), by_rank);
    first = last;
  }
}

}  // namespace pyext::heap
