#include "inspect/heap/sharing.h"

#include <map>

namespace pyext::heap {
namespace {

// The crossings that come from one variable.
struct Sharer {
  std::vector<Node> common;  // the start that the chains to all their sources have
  Node only_target = kNoNode;
  uint64_t bytes = 0;
};

// For each pair of labels, whether the second is a part of the first.
std::vector<std::vector<bool>> nesting_of(const Partition& partition) {
  const size_t count = partition.shown.size();
  std::vector<std::vector<bool>> contains(count, std::vector<bool>(Partition::kNoLabel + 1));
  for (size_t inner = 0; inner < count; ++inner) {
    for (const Node node : partition.forest.chain_to(partition.shown[inner].node)) {
      if (partition.labels[node] < count) contains[partition.labels[node]][inner] = true;
    }
  }
  return contains;
}

// Marks what the `waiting` nodes lead to within their holders. What is left unmarked is exactly
// what each holder dominates.
void add_shared_bytes(const Partition& partition, std::vector<Node> waiting,
                      std::vector<bool>& is_shared, std::vector<Holder>& holders) {
  while (!waiting.empty()) {
    const Node node = waiting.back();
    waiting.pop_back();
    const uint8_t label = partition.labels[node];
    holders[label].shared_bytes += partition.graph.bytes(node, partition.device);
    for (const Edge edge : partition.graph.edges_of(node)) {
      if (partition.labels[edge.target] != label || is_shared[edge.target] ||
          edge.target == partition.shown[label].node)
        continue;
      is_shared[edge.target] = true;
      waiting.push_back(edge.target);
    }
  }
}

}  // namespace

void Crossings::add(Node source, Node target, uint64_t bytes) {
  constexpr size_t kMostKept = 256;
  if (heaviest_.size() == kMostKept) {
    if (bytes <= heaviest_.front().bytes) return;
    std::ranges::pop_heap(heaviest_, std::greater(), &Crossing::bytes);
    heaviest_.pop_back();
  }
  heaviest_.push_back({source, target, bytes});
  std::ranges::push_heap(heaviest_, std::greater(), &Crossing::bytes);
}

std::vector<Place> Crossings::owners(const Forest& forest, const Places& places, Node holder,
                                     uint64_t shared) const {
  constexpr size_t kDeepestSource = 1000;
  constexpr size_t kMostOwners = 3;
  std::map<std::pair<Node, Node>, Sharer> by_variable;
  for (const Crossing& each : heaviest_) {
    const std::vector<Node> chain = forest.chain_to(each.source, kDeepestSource);
    if (chain.empty()) continue;
    const bool has_variable = forest.parent[chain[0]] == Forest::kScope;
    const Node variable = chain.size() > 1 ? chain[1] : each.target;
    const auto [entry, is_new] = by_variable.try_emplace(
        {chain[0], has_variable ? variable : kNoNode}, Sharer{chain, each.target});
    Sharer& sharer = entry->second;
    sharer.bytes += each.bytes;
    if (is_new) continue;
    if (sharer.common != chain || sharer.only_target != each.target) sharer.only_target = kNoNode;
    sharer.common.erase(std::ranges::mismatch(sharer.common, chain).in1, sharer.common.end());
  }
  std::vector<Sharer> sharers;
  sharers.reserve(by_variable.size());
  for (auto& [variable, sharer] : by_variable) sharers.push_back(std::move(sharer));
  std::ranges::stable_sort(sharers, std::greater(), &Sharer::bytes);

  const std::vector<Node> wholes = forest.chain_to(holder, kDeepestSource);
  std::vector<Place> found;
  for (Sharer& each : sharers) {
    if (found.size() == kMostOwners || each.bytes < std::min(shared, sharers[0].bytes) / 4) break;
    while (each.only_target == kNoNode && places.is_inside(each.common.back()))
      each.common.pop_back();
    if (each.only_target == kNoNode && std::ranges::count(wholes, each.common.back()) > 0) continue;
    found.push_back(each.only_target == kNoNode
                        ? places.of(each.common.back())
                        : places.through(each.common.back(), each.only_target));
  }
  return found;
}

void add_sharing(const Partition& partition, std::vector<Holder>& holders) {
  const Graph& graph = partition.graph;
  const Forest& forest = partition.forest;
  const auto contains = nesting_of(partition);
  std::vector<Crossings> crossings(holders.size());
  std::vector<bool> is_shared(graph.size());
  std::vector<Node> entries;
  // Only variables count as owners, and their trees come first.
  for (const Node source : forest.order) {
    if (forest.parent[source] == Forest::kNative || forest.parent[source] == Forest::kGarbage)
      break;
    for (const Edge edge : graph.edges_of(source)) {
      const uint8_t label = partition.labels[edge.target];
      if (label >= holders.size() || label == partition.labels[source] ||
          forest.parent[edge.target] == source || contains[label][partition.labels[source]] ||
          holders[label].is_rest)
        continue;
      crossings[label].add(source, edge.target, partition.bytes[edge.target]);
      if (!is_shared[edge.target]) entries.push_back(edge.target);
      is_shared[edge.target] = true;
    }
  }
  add_shared_bytes(partition, std::move(entries), is_shared, holders);
  for (size_t i = 0; i < holders.size(); ++i) {
    if (holders[i].shared_bytes >= holders[i].bytes / 4)
      holders[i].shared_with = crossings[i].owners(
          forest, partition.places, partition.shown[i].node, holders[i].shared_bytes);
  }
}

}  // namespace pyext::heap
