#include "inspect/heap/estimates.h"

#include <numeric>

namespace pyext::heap {
namespace {

// The heaviest are left out, since the first item to reach a shared value has its whole weight.
uint64_t bytes_of_typical_items(const Graph& graph, const Forest& forest,
                                const FlatArray<uint64_t>& bytes, Node container) {
  std::vector<Node> items;
  for (const Edge edge : graph.edges_of(container)) {
    if (forest.parent[edge.target] == container) items.push_back(edge.target);
  }
  std::ranges::sort(items, {}, [&](Node item) { return std::pair(bytes[item], item); });
  items.erase(std::ranges::unique(items).begin(), items.end());
  items.resize(items.size() * 99 / 100);
  return std::transform_reduce(items.begin(), items.end(), uint64_t{0}, std::plus(),
                               [&](Node item) { return bytes[item]; });
}

}  // namespace

void add_unread_items(const Graph& graph, const Forest& forest, FlatArray<uint64_t>& bytes) {
  for (const Graph::Sample& sample : graph.samples) {
    if (!forest.has(sample.container)) continue;
    const auto read = bytes_of_typical_items(graph, forest, bytes, sample.container);
    const double share = static_cast<double>(sample.length) / static_cast<double>(sample.read);
    const auto unread = static_cast<uint64_t>(static_cast<double>(read) * (share - 1));
    for (Node node = sample.container; Forest::is_node(node); node = forest.parent[node])
      bytes[node] += unread;
  }
}

void mark_estimates(const Partition& partition, std::vector<Holder>& holders) {
  for (const Graph::Sample& sample : partition.graph.samples) {
    const uint8_t label = partition.labels[sample.container];
    if (label >= holders.size()) continue;
    Holder& holder = holders[label];
    if (partition.shown[label].items == sample.container) {
      holder.contents = {"item", sample.length, holder.contents.value_or(Contents{}).remark};
    } else if (!holder.is_estimate) {
      holder.contents.reset();
    }
    holder.is_estimate = true;
  }
}

}  // namespace pyext::heap
