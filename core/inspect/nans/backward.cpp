#include "inspect/nans/backward.h"

#include <algorithm>

#include "inspect/nans/losses.h"
#include "support/interrupt.h"

namespace pyext::nans {
namespace {

class BackwardSearch {
 public:
  BackwardSearch(const std::vector<Vertex>& vertices, const std::vector<size_t>& order,
                 const Arrays& arrays, Guide& guide)
      : vertices_(vertices),
        arrays_(arrays),
        guide_(guide),
        losses_(vertices, order),
        clean_(vertices.size()) {
    for (const size_t at : order) infer_clean(at);
  }

  void run(std::vector<Origin>& origins) {
    const std::vector<std::vector<size_t>> graphs = separate_graphs();
    for (const std::vector<size_t>& graph : graphs) {
      if (losses_.with_nan(graph).empty()) continue;
      for (const auto& [leaf, users] : users_of_nan_leaves(graph))
        leaves_of_nan_losses_[leaf] = &graph;
    }
    std::vector<Origin> found;
    for (const std::vector<size_t>& graph : graphs) {
      if (found.size() == kMostOrigins) break;
      auto origin = origin_in(graph);
      if (!origin) continue;
      compare_with_other_graphs(graph, *origin);
      set_aside(graph, *origin, origins);
      found.push_back(std::move(*origin));
    }
    std::ranges::move(found, std::back_inserter(origins));
  }

 private:
  using Users = std::map<size_t, std::vector<size_t>>;  // the operators that use each leaf

  // A leaf's gradient, which shows that a vertex has received a finite one.
  struct Proof {
    size_t gradient = kNone;
    uint64_t used_at = 0;  // the number of the operator that took the leaf
  };

  size_t gradient_with(State state, const Vertex& vertex) const {
    if (vertex.leaf == kNone) return kNone;
    const size_t gradient = arrays_[vertex.leaf].gradient;
    return gradient != kNone && arrays_[gradient].state == state ? gradient : kNone;
  }

  void infer_clean(size_t at) {
    const Vertex& vertex = vertices_[at];
    // A leaf that backward has yet to reach has the gradient of an earlier pass.
    if (!vertex.is_pending) clean_[at].gradient = gradient_with(State::kFinite, vertex);
    if (!vertex.node.traits.passes_gradient) return;
    for (const Vertex::Edge& edge : vertex.inputs) {
      Proof proof = clean_[edge.vertex];
      if (vertices_[edge.vertex].leaf != kNone) proof.used_at = vertex.node.sequence;
      if (proof.gradient != kNone && proof.used_at >= clean_[at].used_at) clean_[at] = proof;
    }
  }

  // The operators of each forward pass, newest first. Different passes share only their leaves.
  std::vector<std::vector<size_t>> separate_graphs() const {
    std::vector<std::vector<size_t>> graphs;
    std::vector<bool> is_placed(vertices_.size());
    const auto place = [&](size_t at) {
      if (is_placed[at] || vertices_[at].leaf != kNone) return;
      is_placed[at] = true;
      graphs.back().push_back(at);
    };
    for (size_t start = 0; start < vertices_.size(); ++start) {
      if (is_placed[start] || vertices_[start].leaf != kNone) continue;
      std::vector<size_t>& graph = graphs.emplace_back();
      place(start);
      for (size_t i = 0; i < graph.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
        for (const Vertex::Edge& edge : vertices_[graph[i]].inputs) place(edge.vertex);
        for (const size_t consumer : vertices_[graph[i]].consumers) place(consumer);
      }
      std::ranges::sort(graph, std::greater(), [&](size_t at) { return sequence_of(at); });
    }
    std::ranges::sort(graphs, std::greater(),
                      [&](const auto& each) { return sequence_of(each[0]); });
    return graphs;
  }

  uint64_t sequence_of(size_t at) const { return vertices_[at].node.sequence; }

  // With a NaN loss the gradients only repeat it. With no loss, the fault may be in operators that
  // are gone. But a NaN scalar beside a finite one may be a metric, which has no part in them.
  std::optional<Origin> origin_in(const std::vector<size_t>& graph) const {
    if (!losses_.has_finite(graph)) return std::nullopt;
    std::optional<Origin> origin = trace(graph, {});
    if (!origin) return std::nullopt;
    std::vector<size_t> metrics;
    std::vector<size_t> others;
    std::ranges::partition_copy(
        losses_.with_nan(graph), std::back_inserter(metrics), std::back_inserter(others),
        [unused = losses_.unused_in(graph)](size_t at) { return unused.contains(at); });
    if (losses_.may_carry_nan_to(origin->vertices, others)) return std::nullopt;
    if (!losses_.may_carry_nan_to(origin->vertices, metrics)) return origin;
    origin = trace(graph, {metrics.begin(), metrics.end()});
    if (!origin || losses_.may_carry_nan_to(origin->vertices, others)) return std::nullopt;
    origin->is_conditional = true;
    return origin;
  }

  // A gradient does not say which of the graphs that use its leaf has filled it.
  void compare_with_other_graphs(const std::vector<size_t>& graph, Origin& origin) {
    const Users users = users_of_nan_leaves(graph);
    origin.family = graph[0];
    for (const auto& [leaf, operators] : users) {
      if (const auto known = families_.find(leaf); known != families_.end())
        origin.family = known->second;
      const auto other = leaves_of_nan_losses_.find(leaf);
      if (other != leaves_of_nan_losses_.end() && other->second != &graph)
        origin.is_conditional = true;
    }
    for (const auto& [leaf, operators] : users) families_.try_emplace(leaf, origin.family);
  }

  static void set_aside(const std::vector<size_t>& graph, const Origin& cause,
                        std::vector<Origin>& forward) {
    for (Origin& each : forward) {
      if (each.is_masked || std::ranges::count(graph, each.vertices[0]) == 0) continue;
      each.is_masked = true;
      each.losses = cause.losses;
    }
  }

  Users users_of_nan_leaves(const std::vector<size_t>& graph) const {
    Users users;
    for (const size_t at : graph) {
      for (const Vertex::Edge& edge : vertices_[at].inputs) {
        if (gradient_with(State::kNan, vertices_[edge.vertex]) != kNone)
          users[edge.vertex].push_back(at);
      }
    }
    return users;
  }

  // Of the leaves with NaN, the one whose first use is latest, and so nearest to the fault. Returns
  // it with the operators that use it.
  std::pair<size_t, std::vector<size_t>> nearest_leaf(const std::vector<size_t>& graph) const {
    const Users users = users_of_nan_leaves(graph);
    if (users.empty()) return {kNone, {}};
    return *std::ranges::max_element(users, {}, [&](const auto& each) {
      return std::pair(sequence_of(each.second.back()), ~each.first);
    });
  }

  // It leaves out the operators that lead only to one of the `ignored` losses.
  std::optional<Origin> trace(std::vector<size_t> graph,
                              const std::unordered_set<size_t>& ignored) const {
    const auto is_ignored = [&](size_t at) { return ignored.contains(losses_.sole_loss_of(at)); };
    std::erase_if(graph, is_ignored);
    const auto [leaf, users] = nearest_leaf(graph);
    if (leaf == kNone) return std::nullopt;
    Origin origin{.pass = Span::Pass::kBackward,
                  .first_nan = gradient_with(State::kNan, vertices_[leaf])};
    std::unordered_set<size_t> seen;
    const auto add = [&](const std::vector<size_t>& more) {
      std::ranges::copy_if(more, std::back_inserter(origin.vertices),
                           [&](size_t at) { return !is_ignored(at) && seen.insert(at).second; });
    };
    add(users);
    std::vector<std::pair<uint64_t, size_t>> finite;
    for (size_t i = 0; i < origin.vertices.size(); ++i) {  // NOLINT(modernize-loop-convert)
      check_interrupt();
      const size_t at = origin.vertices[i];
      // If an exception has ended backward, the leaves that were used earlier may not have had
      // their turn, and so prove nothing.
      if (clean_[at].gradient != kNone && clean_[at].used_at >= sequence_of(users.back())) {
        finite.emplace_back(sequence_of(at), clean_[at].gradient);
      } else {
        add(vertices_[at].consumers);
      }
    }
    // Clipping by the total norm spreads one NaN to all gradients, and writes to each.
    if (finite.empty() && guide_.was_written(arrays_[origin.first_nan].handle)) return std::nullopt;
    origin.finite = ranked_arrays(std::move(finite));
    const std::vector<size_t> losses = losses_.without_nan_after(users);
    if (losses.empty() && origin.finite.empty()) return std::nullopt;
    describe_losses(losses, origin);
    return origin;
  }

  void describe_losses(const std::vector<size_t>& losses, Origin& origin) const {
    for (const size_t at : losses) {
      if (vertices_[at].scalar != kNone) origin.losses.push_back(vertices_[at].scalar);
      if (vertices_[at].is_running_root) origin.is_running = true;
    }
    if (origin.is_running || losses.empty()) return;
    const auto is_suspect = [&](size_t at) {
      const Traits& traits = vertices_[at].node.traits;
      return traits.is_suspect || traits.is_opaque;
    };
    origin.is_retained =
        std::ranges::all_of(losses, [&](size_t at) { return losses_.is_retained(at); });
    origin.is_conditional = origin.is_retained || std::ranges::none_of(origin.vertices, is_suspect);
  }

  const std::vector<Vertex>& vertices_;
  const Arrays& arrays_;
  Guide& guide_;
  Losses losses_;
  std::vector<Proof> clean_;
  std::unordered_map<size_t, const std::vector<size_t>*> leaves_of_nan_losses_;  // and the graph
  std::unordered_map<size_t, size_t> families_;                                  // by leaf
};

}  // namespace

void add_backward_origins(const std::vector<Vertex>& vertices, const std::vector<size_t>& order,
                          const Arrays& arrays, Guide& guide, std::vector<Origin>& origins) {
  BackwardSearch(vertices, order, arrays, guide).run(origins);
}

}  // namespace pyext::nans
