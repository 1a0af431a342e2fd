#include "inspect/heap/alike_variables.h"

#include <map>
#include <unordered_set>

#include "support/interrupt.h"

namespace pyext::heap {
namespace {

constexpr size_t kFewestAlike = 3;
constexpr size_t kDeepestFrame = 200;

// A code object, and a position among its variables.
using VariableOfCode = std::pair<Address, uint64_t>;

struct VariableNames final : LinkSink {
  void link(Address target, const Link& how) override {
    if (how.kind == Link::Kind::kVariable) of_value.try_emplace(target, how.object, how.index);
  }
  std::unordered_map<Address, VariableOfCode> of_value;
};

bool is_frame_or_generator(const Shape& shape) {
  return shape.is_object() && shape.has_variables();
}

// Those of garbage are left out, since to say that it is garbage explains more.
std::vector<Node> suspended_frames(const Graph& graph, const Forest& forest,
                                   const FlatArray<uint64_t>& bytes) {
  const Shapes& shapes = graph.reader.shapes();
  uint64_t count = 0;
  for (size_t i = 0; i < graph.tallies.size(); ++i)
    count += is_frame_or_generator(shapes[i]) ? graph.tallies[i].count : 0;
  std::vector<Node> frames;
  if (count < kFewestAlike) return frames;
  for (Node node = 0; node < graph.size(); ++node) {
    if (!is_frame_or_generator(graph.shape(node)) || !forest.has(node) || bytes[node] == 0)
      continue;
    const std::vector<Node> chain = forest.chain_to(node, kDeepestFrame);
    if (!chain.empty() && forest.parent[chain.front()] != Forest::kGarbage) frames.push_back(node);
  }
  return frames;
}

bool is_coroutine(const Graph& graph, Node node) {
  return Forest::is_node(node) && graph.shape(node).kind == Shape::Kind::kGenerator &&
         graph.shape(node).type->derives_from("coroutine");
}

}  // namespace

std::vector<std::vector<Node>> values_by_variable(const Graph& graph, const Forest& forest,
                                                  std::span<const Node> frames) {
  std::map<VariableOfCode, std::vector<Node>> found;
  for (const Node frame : frames) {
    check_interrupt();
    VariableNames names;
    graph.reader.describe(graph.address(frame), graph.shape(frame), names);
    for (const Edge edge : graph.edges_of(frame)) {
      if (forest.parent[edge.target] != frame) continue;
      if (const auto name = names.of_value.extract(graph.address(edge.target)))
        found[name.mapped()].push_back(edge.target);
    }
  }
  std::vector<std::vector<Node>> values;
  values.reserve(found.size());
  for (auto& [variable, nodes] : found) values.push_back(std::move(nodes));
  return values;
}

uint64_t weigh_if_alike(std::vector<Node>& values, const FlatArray<uint64_t>& bytes) {
  std::ranges::stable_sort(values, std::greater(), [&](Node node) { return bytes[node]; });
  uint64_t total = 0;
  for (const Node node : values) total += bytes[node];
  return values.size() >= kFewestAlike && bytes[values[0]] < total / 5 * 3 ? total : 0;
}

std::vector<std::vector<Node>> detach_suspended_variables(const Graph& graph, const Forest& forest,
                                                          uint64_t least,
                                                          FlatArray<uint64_t>& bytes) {
  // The lightest come first, since a variable that leads to other frames weighs more than theirs.
  std::multimap<uint64_t, std::vector<Node>> by_weight;
  for (auto& values : values_by_variable(graph, forest, suspended_frames(graph, forest, bytes))) {
    const uint64_t weight = weigh_if_alike(values, bytes);
    if (weight >= least) by_weight.emplace(weight, std::move(values));
  }
  std::vector<std::vector<Node>> found;
  std::unordered_set<Node> detached;
  for (auto& [weight, values] : by_weight) {
    if (weigh_if_alike(values, bytes) < least) continue;
    for (const Node value : values) {
      for (Node node = forest.parent[value]; Forest::is_node(node); node = forest.parent[node]) {
        bytes[node] -= bytes[value];
        if (detached.contains(node)) break;
      }
      detached.insert(value);
    }
    found.push_back(std::move(values));
  }
  return found;
}

Node keeper_of_frames(const Graph& graph, const Forest& forest, Node first,
                      std::span<const Node> others) {
  const Node frame = forest.parent[first];
  // Up to 3.10 a coroutine has its variables in a frame object.
  if (is_coroutine(graph, frame) || is_coroutine(graph, forest.parent[frame])) return kNoNode;
  std::vector<Node> common = forest.chain_to(frame);
  for (const Node other : others)
    common.erase(std::ranges::mismatch(common, forest.chain_to(other)).in1, common.end());
  return common.empty() || forest.parent[common.back()] == Forest::kScope ? kNoNode : common.back();
}

}  // namespace pyext::heap
