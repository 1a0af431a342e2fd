#include "inspect/heap/value_share.h"

#include <ranges>

#include "inspect/heap/sharing.h"

namespace pyext::heap {
namespace {

// For each node of the value, the bytes of the value that `others` reaches through it.
FlatArray<uint64_t> weigh_shared(const Graph& graph, const Forest& value, const Forest& others,
                                 uint32_t device) {
  FlatArray<uint64_t> bytes(graph.size());
  for (const Node node : std::views::reverse(others.order)) {
    if (!value.has(node)) continue;
    bytes[node] += graph.bytes(node, device);
    const Node parent = others.parent[node];
    if (Forest::is_node(parent) && value.has(parent)) bytes[parent] += bytes[node];
  }
  return bytes;
}

std::vector<Place> sharers_of(const Graph& graph, const Forest& value, const Forest& others,
                              uint32_t device, uint64_t shared) {
  const FlatArray<uint64_t> by_value = weigh(graph, value, device);
  const FlatArray<uint64_t> by_others = weigh_shared(graph, value, others, device);
  Crossings crossings;
  uint64_t named = 0;
  uint64_t native = 0;
  const auto add = [&](Node source, Node target, uint64_t bytes) {
    if (bytes > 0) crossings.add(source, target, bytes);
    named += bytes;
  };
  for (const Node source : others.order) {
    if (!value.has(source)) {
      for (const Edge edge : graph.edges_of(source)) {
        if (value.has(edge.target) && others.has(edge.target))
          add(source, edge.target, std::max(by_value[edge.target], by_others[edge.target]));
      }
    } else if (others.parent[source] == Forest::kNative) {
      if (graph.operand_frames.contains(graph.address(source))) {
        add(source, kNoNode, by_others[source]);
      } else {
        native += by_others[source];
      }
    }
  }
  // Whatever shares only a name or a constant with the value must not be blamed for the bulk.
  std::vector<Place> found;
  if (named >= shared / 4)
    found = crossings.owners(others, Places(graph, others), Forest::kUnclaimed, shared);
  if (native > shared / 4) found.push_back({.kind = Place::Kind::kNative});
  return found;
}

}  // namespace

ValueSurvey::Share share_on(const Graph& graph, const Forest& value, const Forest& others,
                            uint32_t device) {
  ValueSurvey::Share share{graph.reader.shapes().devices()[device]};
  for (const Node node : value.order)
    (others.has(node) ? share.shared : share.alone) += graph.bytes(node, device);
  // Less is mostly names and numbers, which any module may have too.
  constexpr uint64_t kSmallestNamed = 100'000;
  if (share.shared >= std::clamp<uint64_t>(share.alone / 10, 1, kSmallestNamed))
    share.shared_with = sharers_of(graph, value, others, device, share.shared);
  return share;
}

void note_unknown_sharers(ValueSurvey& survey) {
  const auto is_unknown = [](const Place& place) {
    return place.kind == Place::Kind::kNative || place.kind == Place::Kind::kTemporary;
  };
  if (std::ranges::none_of(survey.shares, [&](const ValueSurvey::Share& share) {
        return std::ranges::any_of(share.shared_with, is_unknown);
      }))
    return;
  survey.notes.emplace_back(
      "A part of what is shared has a reference whose owner pyext cannot see. If that is native "
      "code within the value itself, the value holds that part alone.");
}

}  // namespace pyext::heap
