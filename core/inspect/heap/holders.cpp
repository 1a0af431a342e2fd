#include "inspect/heap/holders.h"

#include "inspect/heap/alike_variables.h"
#include "inspect/heap/contents.h"
#include "inspect/heap/estimates.h"
#include "inspect/heap/sharing.h"

namespace pyext::heap {
namespace {

void label_nodes(Partition& partition, const std::vector<Candidate>& candidates) {
  constexpr uint8_t kInherited = Partition::kNoLabel - 1;
  FlatArray<uint8_t>& labels = partition.labels;
  labels = FlatArray<uint8_t>(partition.graph.size(), kInherited);
  uint8_t native = Partition::kNoLabel;
  uint8_t garbage = Partition::kNoLabel;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Node node = candidates[i].node;
    const uint8_t label =
        i < partition.shown.size() ? static_cast<uint8_t>(i) : Partition::kNoLabel;
    if (Forest::is_node(node)) labels[node] = label;
    for (const Node other : candidates[i].alike) labels[other] = label;
    if (node == Forest::kNative) native = label;
    if (node == Forest::kGarbage) garbage = label;
  }
  for (const Node node : partition.forest.order) {
    if (labels[node] != kInherited) continue;
    const Node parent = partition.forest.parent[node];
    labels[node] = Forest::is_node(parent) ? labels[parent] : Partition::kNoLabel;
    if (parent == Forest::kNative) labels[node] = native;
    if (parent == Forest::kGarbage) labels[node] = garbage;
  }
}

Place place_of(const Partition& partition, const Candidate& candidate) {
  const Places& places = partition.places;
  if (Forest::is_node(candidate.node)) {
    Place place = places.of(candidate.node);
    place.frame_count += candidate.alike.size();
    if (place.kind != Place::Kind::kSuspended || candidate.alike.empty()) return place;
    place.kept_by.clear();
    const Node keeper =
        keeper_of_frames(partition.graph, partition.forest, candidate.node, candidate.alike);
    if (keeper != kNoNode) place.kept_by.push_back(places.of(keeper));
    return place;
  }
  return {.kind = candidate.node == Forest::kNative ? Place::Kind::kNative : Place::Kind::kGarbage};
}

}  // namespace

std::vector<Holder> find_holders(const Graph& graph, const Forest& forest, const Places& places,
                                 uint32_t device, size_t count) {
  // Beside the first, one this many times smaller explains nothing.
  constexpr uint64_t kWidestRange = 500;
  Partition partition{graph, forest, places, device, weigh(graph, forest, device)};
  add_unread_items(graph, forest, partition.bytes);
  const std::vector<Candidate> candidates = find_candidates(graph, forest, places, partition.bytes);
  for (const Candidate& each : candidates) {
    if (partition.shown.size() < std::min(count, kMostHolders) &&
        each.bytes > candidates.front().bytes / kWidestRange)
      partition.shown.push_back(each);
  }
  if (partition.shown.empty()) return {};
  label_nodes(partition, candidates);

  std::vector<Holder> holders;
  holders.reserve(partition.shown.size());
  for (const Candidate& each : partition.shown) {
    holders.push_back({.place = place_of(partition, each),
                       .device = graph.reader.shapes().devices()[device],
                       .bytes = each.bytes,
                       .is_rest = each.is_rest,
                       .is_partial = graph.cut != Survey::Cut::kNone});
  }
  add_contents(partition, holders);
  mark_estimates(partition, holders);
  add_sharing(partition, holders);
  return holders;
}

}  // namespace pyext::heap
