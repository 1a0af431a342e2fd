#include "inspect/heap/forest.h"

#include <ranges>

#include "support/interrupt.h"

namespace pyext::heap {
namespace {

class Planter {
 public:
  explicit Planter(const Graph& graph) : graph_(graph) {
    forest_.parent.assign(graph.size(), Forest::kUnclaimed);
    forest_.order.reserve(graph.size());
    bar(static_cast<Node>(graph.size() - 1));  // which stands for nothing
  }

  Forest take() { return std::move(forest_); }

  void bar(Node node) {
    if (node != kNoNode && is_free(node)) forest_.parent[node] = Forest::kBarred;
  }

  bool claim(Node node, Node parent) {
    if (node == kNoNode || !is_free(node)) return false;
    forest_.parent[node] = parent;
    forest_.order.push_back(node);
    return true;
  }

  // Breadth first, over all named edges before each round of the others.
  void grow() {
    const std::vector<Node>& order = forest_.order;
    grow_by_names();
    while (hidden_done_ < order.size()) {
      for (const size_t end = order.size(); hidden_done_ < end; ++hidden_done_)
        claim_targets(order[hidden_done_], false);
      grow_by_names();
    }
  }

  void plant_variables() {
    const Roots& roots = graph_.reader.roots();
    std::vector<Node>& order = forest_.order;
    for (const Roots::Scope& each : roots.programs)
      claim(graph_.find(each.address), Forest::kScope);
    for (size_t i = 0; i < roots.frames.size(); ++i)
      claim(graph_.find(NodeReader::node_of_frame(i)), Forest::kScope);
    const size_t own_scopes = order.size();
    for (const Roots::Scope& each : roots.libraries)
      claim(graph_.find(each.address), Forest::kScope);
    const size_t scopes = order.size();

    // A value that is a variable's own takes that name, even if the variable is a library's.
    for (size_t i = 0; i < own_scopes; ++i) claim_variables(order[i]);
    const size_t own_variables = order.size();
    for (size_t i = own_scopes; i < scopes; ++i) claim_variables(order[i]);
    const std::vector<Node> later(order.begin() + static_cast<ptrdiff_t>(own_variables),
                                  order.end());
    order.resize(own_variables);
    named_done_ = scopes;
    grow_by_names();
    order.insert(order.end(), later.begin(), later.end());
    grow();
  }

  // An object that has more references than edges has one from outside the graph. A pack's edge
  // need not be a reference, so to count those errs towards garbage, and to leave them out errs
  // towards native code.
  void plant_native_roots(bool counts_packs_edges) {
    std::vector<uint8_t> incoming(graph_.size());
    for (Node node = 0; node < graph_.size(); ++node) {
      if (!counts_packs_edges && (forest_.has(node) || !graph_.shape(node).is_object())) continue;
      for (const Edge edge : graph_.edges_of(node)) {
        if (incoming[edge.target] < Shapes::kManyReferences - 1) ++incoming[edge.target];
      }
    }
    const auto claim_if_held = [&](Node node) {
      if (node != kNoNode && graph_.records[node].references > incoming[node])
        claim(node, Forest::kNative);
    };
    // These have names of a sort, and so come first.
    for (const auto& [operand, frame] : graph_.operand_frames) claim_if_held(graph_.find(operand));
    for (const Roots::Scope& each : graph_.reader.roots().thread_dicts)
      claim_if_held(graph_.find(each.address));
    grow();
    for (Node node = 0; node < graph_.size(); ++node) {
      // The count of one with very many references says nothing, until all others have had a turn.
      if (graph_.records[node].references < Shapes::kManyReferences) claim_if_held(node);
    }
    grow();
    plant_popular_objects(counts_packs_edges);
  }

  void plant_garbage() {
    for (Node node = 0; node < graph_.size(); ++node) {
      if (graph_.shape(node).is_object() && claim(node, Forest::kGarbage)) grow();
    }
  }

 private:
  bool is_free(Node node) const { return forest_.parent[node] == Forest::kUnclaimed; }

  // Such as the parent of a thousand children. Their true counts are read again.
  void plant_popular_objects(bool counts_packs_edges) {
    const auto is_popular = [&](Node node) {
      return is_free(node) && graph_.records[node].references == Shapes::kManyReferences;
    };
    std::unordered_map<Node, uint64_t> incoming;
    for (Node node = 0; node < graph_.size(); ++node) {
      if (!counts_packs_edges && (forest_.has(node) || !graph_.shape(node).is_object())) continue;
      for (const Edge edge : graph_.edges_of(node)) {
        if (is_popular(edge.target)) ++incoming[edge.target];
      }
    }
    for (Node node = 0; node < graph_.size(); ++node) {
      if (!is_popular(node)) continue;
      if (graph_.reader.shapes().all_references_to(graph_.address(node)) > incoming[node])
        claim(node, Forest::kNative);
    }
    grow();
  }

  void claim_targets(Node node, bool named) {
    for (const Edge edge : graph_.edges_of(node)) {
      if (edge.is_named == named) claim(edge.target, node);
    }
  }

  void claim_variables(Node scope) {
    for (const Edge edge : graph_.edges_of(scope)) {
      if (edge.is_named && claim(edge.target, scope) &&
          graph_.shape(edge.target).kind == Shape::Kind::kCell)
        claim_targets(edge.target, true);
    }
  }

  void grow_by_names() {
    for (; named_done_ < forest_.order.size(); ++named_done_) {
      if (named_done_ % 1024 == 0) check_interrupt();
      claim_targets(forest_.order[named_done_], true);
    }
  }

  const Graph& graph_;
  Forest forest_;
  size_t named_done_ = 0;
  size_t hidden_done_ = 0;
};

}  // namespace

std::vector<Node> Forest::chain_to(Node node, size_t limit) const {
  std::vector<Node> chain;
  for (; is_node(node); node = parent[node]) {
    if (chain.size() == limit) return {};
    chain.push_back(node);
  }
  std::ranges::reverse(chain);
  return chain;
}

Forest forest_of_process(const Graph& graph) {
  Planter planter(graph);
  planter.plant_variables();
  if (graph.cut == Survey::Cut::kNone) {
    planter.plant_native_roots(false);
    planter.plant_garbage();
    return planter.take();
  }
  // Of what else was read, it is not known which variables lead there.
  for (const auto& [operand, frame] : graph.operand_frames)
    planter.claim(graph.find(operand), Forest::kNative);
  planter.grow();
  return planter.take();
}

Forest forest_without(const Graph& graph, Node subject) {
  Planter planter(graph);
  planter.bar(subject);
  planter.plant_variables();
  planter.plant_native_roots(true);
  return planter.take();
}

Forest forest_of_value(const Graph& graph, Node subject) {
  using enum Shape::Kind;
  Planter planter(graph);
  planter.claim(subject, Forest::kSubject);
  const Shape& shape = graph.shape(subject);
  const Address dict = graph.reader.objects().dict_of(graph.address(subject), shape);
  if (shape.kind == kModule) planter.claim(graph.find(dict), subject);
  const Roots& roots = graph.reader.roots();
  for (const auto* scopes : {&roots.programs, &roots.libraries}) {
    for (const Roots::Scope& each : *scopes) planter.bar(graph.find(each.address));
  }
  for (Node node = 0; node < graph.size(); ++node) {
    const Shape::Kind kind = graph.shape(node).kind;
    if (kind == kModule || kind == kType) planter.bar(node);
  }
  planter.grow();
  return planter.take();
}

std::vector<uint64_t> weigh(const Graph& graph, const Forest& forest, uint32_t device) {
  std::vector<uint64_t> bytes(graph.size());
  for (Node node = 0; node < graph.size(); ++node) bytes[node] = graph.bytes(node, device);
  for (const Node node : std::views::reverse(forest.order)) {
    if (Forest::is_node(forest.parent[node])) bytes[forest.parent[node]] += bytes[node];
  }
  return bytes;
}

}  // namespace pyext::heap
