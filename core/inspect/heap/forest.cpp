#include "inspect/heap/forest.h"

#include <map>
#include <ranges>

#include "support/interrupt.h"

namespace pyext::heap {
namespace {

class Planter {
 public:
  explicit Planter(const Graph& graph) : graph_(graph) {
    forest_.parent = FlatArray<Node>(graph.size(), Forest::kUnclaimed);
    bar(static_cast<Node>(graph.size() - 1));  // which stands for nothing
  }

  Forest take() { return std::move(forest_); }

  void bar(Node node) {
    if (node != kNoNode && is_free(node)) forest_.parent[node] = Forest::kBarred;
  }

  bool plant(Node root, Node sort) {
    if (root == kNoNode || !claim(root, sort)) return false;
    forest_.roots.push_back(root);
    return true;
  }

  // Breadth first, over all named edges before each round of the others.
  void grow() {
    grow_by_names();
    while (with_hidden_.size() > 0) {
      for (const Node node : with_hidden_) {
        for (const Edge edge : graph_.edges_of(node)) {
          if (!edge.is_named) claim(edge.target, node);
        }
      }
      with_hidden_.shorten_to(0);
      grow_by_names();
    }
  }

  void plant_variables() {
    const Roots& roots = graph_.reader.roots();
    FlatArray<Node>& order = forest_.order;
    for (const Roots::Scope& each : roots.programs)
      plant(graph_.find(each.address), Forest::kScope);
    for (size_t i = 0; i < roots.frames.size(); ++i)
      plant(graph_.find(NodeReader::node_of_frame(i)), Forest::kScope);
    const size_t own_scopes = order.size();
    for (const Roots::Scope& each : roots.libraries)
      plant(graph_.find(each.address), Forest::kScope);
    const size_t scopes = order.size();

    // A value that is a variable's own takes that name, even if the variable is a library's.
    for (size_t i = 0; i < own_scopes; ++i) claim_variables(order[i]);
    const size_t own_variables = order.size();
    for (size_t i = own_scopes; i < scopes; ++i) claim_variables(order[i]);
    const std::vector<Node> later(order.begin() + own_variables, order.end());
    order.shorten_to(own_variables);
    grow_by_names();
    for (const Node node : later) order.push_back(node);
    grow();
  }

  // An object that has more references than edges has one from outside the graph. A pack's native
  // object may itself be held from outside, so to count its edges errs towards garbage, and to
  // leave them out errs towards native code.
  void plant_native_roots(bool counts_packs_edges) {
    for (Node node = 0; node < graph_.size(); ++node) {
      if (is_free(node) && graph_.shape(node).is_object()) strays_.push_back(node);
    }
    FlatArray<uint32_t> incoming(graph_.size());
    const auto count_edges_of = [&](Node node) {
      for (const Edge edge : graph_.edges_of(node)) {
        if (is_free(edge.target)) ++incoming[edge.target];
      }
    };
    if (counts_packs_edges) {
      for (Node node = 0; node < graph_.size(); ++node) count_edges_of(node);
    } else {
      for (const Node node : strays_) count_edges_of(node);
    }
    const auto plant_if_held = [&](Node node) {
      if (node != kNoNode && is_free(node) && references_to(node) > incoming[node])
        plant(node, Forest::kNative);
    };
    // These have names of a sort, and so come first.
    for (const auto& [operand, frame] : graph_.operand_frames) plant_if_held(graph_.find(operand));
    for (const Roots::Scope& each : graph_.reader.roots().thread_dicts)
      plant_if_held(graph_.find(each.address));
    grow();
    if (!counts_packs_edges) find_dependents(incoming);
    for (const Node node : strays_) {
      if (!std::ranges::binary_search(dependents_, node)) plant_if_held(node);
    }
    grow();
  }

  // A dependent is garbage if other garbage leads to it, and else native code has its owner.
  void plant_garbage() {
    const std::vector<bool> is_dependent = reached_from_dependents();
    for (const Node node : strays_) {
      if (!is_dependent[node] && plant(node, Forest::kGarbage)) grow();
    }
    for (const Node node : dependents_) plant(node, Forest::kNative);
    grow();
  }

  [[gnu::always_inline]] bool claim(Node node, Node parent) {
    if (!is_free(node)) return false;
    forest_.parent[node] = parent;
    forest_.order.push_back(node);
    return true;
  }

 private:
  bool is_free(Node node) const { return forest_.parent[node] == Forest::kUnclaimed; }

  uint64_t references_to(Node node) const {
    const uint32_t count = graph_.records[node].references;
    if (count < Shapes::kManyReferences) return count;
    return graph_.reader.shapes().all_references_to(graph_.address(node));
  }

  // Finds the helpers of a pack's native objects, such as a dict of hooks: objects that are no
  // values with a noun, and whose references beyond `incoming` all come from native objects.
  void find_dependents(const FlatArray<uint32_t>& incoming) {
    std::map<Node, uint64_t> from_natives;
    for (Node node = 0; node < graph_.size(); ++node) {
      if (!is_free(node) || graph_.shape(node).kind != Shape::Kind::kNative) continue;
      for (const Edge edge : graph_.edges_of(node)) {
        if (is_free(edge.target) && graph_.shape(edge.target).is_object())
          ++from_natives[edge.target];
      }
    }
    for (const auto& [node, count] : from_natives) {
      const uint64_t references = references_to(node);
      if (!graph_.has_noun[node] && references > incoming[node] &&
          references <= incoming[node] + count)
        dependents_.push_back(node);
    }
  }

  std::vector<bool> reached_from_dependents() const {
    std::vector<bool> is_reached(graph_.size());
    for (std::vector<Node> waiting = dependents_; !waiting.empty();) {
      const Node node = waiting.back();
      waiting.pop_back();
      if (is_reached[node] || !is_free(node)) continue;
      is_reached[node] = true;
      for (const Edge edge : graph_.edges_of(node)) waiting.push_back(edge.target);
    }
    return is_reached;
  }

  void claim_variables(Node scope) {
    for (const Edge edge : graph_.edges_of(scope)) {
      if (!edge.is_named || !claim(edge.target, scope)) continue;
      if (graph_.shape(edge.target).kind != Shape::Kind::kCell) continue;
      for (const Edge content : graph_.edges_of(edge.target)) claim(content.target, edge.target);
    }
  }

  // A model's layers lie deep within it, and the optimizer's list of the same tensors would win.
  // So all of a model is as near as the model itself.
  void claim_model(Node model) {
    constexpr int kDictsBetweenLayers = 2;
    std::vector<std::pair<Node, int>> waiting{{model, 0}};
    for (size_t i = 0; i < waiting.size(); ++i) {
      const auto [node, dicts] = waiting[i];
      for (const Edge edge : graph_.edges_of(node)) {
        if (!edge.is_named || !claim(edge.target, node)) continue;
        const Shape& shape = graph_.shape(edge.target);
        if (shape.is_model || (shape.is_mapping() && dicts < kDictsBetweenLayers))
          waiting.emplace_back(Node{edge.target}, shape.is_model ? 0 : dicts + 1);
      }
    }
  }

  void grow_by_names() {
    for (; grown_ < forest_.order.size(); ++grown_) {
      if (grown_ % 1024 == 0) check_interrupt();
      const Node node = forest_.order[grown_];
      if (graph_.shape(node).is_model) claim_model(node);
      bool has_hidden = false;
      for (const Edge edge : graph_.edges_of(node)) {
        if (edge.is_named) {
          claim(edge.target, node);
        } else if (is_free(edge.target)) {
          has_hidden = true;
        }
      }
      if (has_hidden) with_hidden_.push_back(node);
    }
  }

  const Graph& graph_;
  Forest forest_;
  size_t grown_ = 0;              // a position in the order
  FlatArray<Node> with_hidden_;   // whose edges without names are still to be followed
  FlatArray<Node> strays_;        // the objects that no variable leads to
  std::vector<Node> dependents_;  // sorted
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
    planter.plant(graph.find(operand), Forest::kNative);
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
  planter.plant(subject, Forest::kSubject);
  for (const Edge edge : graph.edges_of(subject)) {
    if (graph.shape(subject).kind == kModule && edge.is_named) planter.claim(edge.target, subject);
  }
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

FlatArray<uint64_t> weigh(const Graph& graph, const Forest& forest, uint32_t device) {
  FlatArray<uint64_t> bytes(graph.size());
  for (const Node node : std::views::reverse(forest.order)) {
    bytes[node] += graph.bytes(node, device);
    if (Forest::is_node(forest.parent[node])) bytes[forest.parent[node]] += bytes[node];
  }
  return bytes;
}

}  // namespace pyext::heap
