#include "inspect/nans/origins.h"

#include <algorithm>
#include <ranges>

#include "support/interrupt.h"

namespace pyext::nans {
namespace {

constexpr size_t kMostOrigins = 32;  // of each kind

// The arrays of pairs of a rank and an array, each once, from the lowest rank up.
std::vector<size_t> ranked_arrays(std::vector<std::pair<uint64_t, size_t>> ranked) {
  std::ranges::sort(ranked);
  std::vector<size_t> arrays;
  std::unordered_set<size_t> seen;
  for (const auto& [rank, array] : ranked) {
    if (seen.insert(array).second) arrays.push_back(array);
  }
  return arrays;
}

class ForwardSearch {
 public:
  ForwardSearch(std::vector<Vertex>& vertices, const Arrays& arrays,
                const std::vector<size_t>& order)
      : vertices_(vertices),
        arrays_(arrays),
        order_(order),
        reaches_end_(vertices.size()),
        visitors_(vertices.size(), kNone) {}

  std::vector<Origin> run() {
    for (const size_t at : std::views::reverse(order_)) infer_inputs(at);
    std::vector<size_t> starts = first_nans();
    std::ranges::sort(starts, {}, [&](size_t at) {
      return std::pair(!reaches_end_[at], vertices_[at].node.sequence);
    });
    std::vector<Origin> origins;
    for (const size_t start : starts) {
      if (origins.size() == kMostOrigins) break;
      if (auto origin = trace(start)) origins.push_back(std::move(*origin));
    }
    return origins;
  }

 private:
  bool is_finite(const Vertex::Edge& edge) const {
    return vertices_[edge.vertex].finite.contains(edge.output);
  }

  // Its consumers have been visited.
  void infer_inputs(size_t at) {
    const Vertex& vertex = vertices_[at];
    if (vertex.consumers.empty() && (vertex.finite.empty() || vertex.nan != kNone))
      reaches_end_[at] = true;
    const auto finite = vertex.finite.find(0);
    for (const Vertex::Edge& edge : vertex.inputs) {
      Vertex& input = vertices_[edge.vertex];
      if (vertex.node.traits.shows_inputs && finite != vertex.finite.end())
        input.finite.try_emplace(edge.output, finite->second);
      if (is_finite(edge)) continue;
      if (reaches_end_[at]) reaches_end_[edge.vertex] = true;
      if (vertex.node.traits.only_moves && vertex.is_nan_unwritten && input.nan == kNone &&
          input.leaf == kNone) {
        input.nan = vertex.nan;
        input.is_nan_unwritten = true;
      }
    }
  }

  std::vector<size_t> first_nans() const {
    std::vector<bool> is_tainted(vertices_.size());
    std::vector<size_t> first;
    for (const size_t at : order_) {
      const bool inherits = std::ranges::any_of(vertices_[at].inputs, [&](const auto& edge) {
        return is_tainted[edge.vertex] && !is_finite(edge);
      });
      is_tainted[at] = inherits || vertices_[at].nan != kNone;
      if (is_tainted[at] && !inherits) first.push_back(at);
    }
    return first;
  }

  // Nothing if it meets an earlier trace, as one fault shows in each branch that follows it.
  std::optional<Origin> trace(size_t start) {
    Origin origin{.first_nan = vertices_[start].nan, .is_masked = !reaches_end_[start]};
    std::vector<std::pair<uint64_t, size_t>> finite;
    bool meets_earlier = false;
    visitors_[start] = start;
    origin.vertices.push_back(start);
    for (size_t i = 0; i < origin.vertices.size(); ++i) {  // NOLINT(modernize-loop-convert)
      check_interrupt();
      const Vertex& vertex = vertices_[origin.vertices[i]];
      std::ranges::copy(vertex.outside_nans, std::back_inserter(origin.sources));
      for (const Vertex::Edge& edge : vertex.inputs) {
        const Vertex& input = vertices_[edge.vertex];
        if (input.leaf != kNone) {
          if (arrays_[input.leaf].state == State::kNan) origin.sources.push_back(input.leaf);
        } else if (is_finite(edge)) {
          if (!moves_a_leaf(input))
            finite.emplace_back(~input.node.sequence, input.finite.at(edge.output));
        } else if (visitors_[edge.vertex] == kNone) {
          visitors_[edge.vertex] = start;
          origin.vertices.push_back(edge.vertex);
        } else if (visitors_[edge.vertex] != start) {
          meets_earlier = true;
        }
      }
    }
    origin.finite = ranked_arrays(std::move(finite));
    return meets_earlier ? std::nullopt : std::optional(std::move(origin));
  }

  // Such as the transpose of a weight, which is no step of the computation.
  bool moves_a_leaf(const Vertex& vertex) const {
    return (vertex.node.traits.only_moves || vertex.node.traits.only_casts) &&
           vertex.inputs.size() == 1 && vertices_[vertex.inputs[0].vertex].leaf != kNone;
  }

  std::vector<Vertex>& vertices_;
  const Arrays& arrays_;
  const std::vector<size_t>& order_;
  std::vector<bool> reaches_end_;  // a NaN in its result may be in the last result of its graph
  std::vector<size_t> visitors_;   // the start of the trace that has visited each vertex
};

class BackwardSearch {
 public:
  BackwardSearch(const std::vector<Vertex>& vertices, const Arrays& arrays, Guide& guide)
      : vertices_(vertices), arrays_(arrays), guide_(guide), clean_(vertices.size()) {}

  std::vector<Origin> run(const std::vector<size_t>& order) {
    for (const size_t at : order) infer_clean(at);
    std::vector<Origin> origins;
    for (const std::vector<size_t>& graph : separate_graphs()) {
      if (origins.size() == kMostOrigins) break;
      if (auto origin = has_finite_loss(graph) ? trace(graph) : std::nullopt)
        origins.push_back(std::move(*origin));
    }
    return origins;
  }

 private:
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
  // are gone.
  bool has_finite_loss(const std::vector<size_t>& graph) const {
    bool has_loss = false;
    for (const size_t at : graph) {
      const Vertex& vertex = vertices_[at];
      if (!vertex.is_running_root && !(vertex.is_scalar && vertex.consumers.empty())) continue;
      if (vertex.nan != kNone) return false;
      has_loss = has_loss || vertex.is_running_root || !vertex.finite.empty();
    }
    return has_loss;
  }

  // Of the leaves with NaN, the one whose first use is latest, and so nearest to the fault. Returns
  // it with the operators that use it.
  std::pair<size_t, std::vector<size_t>> nearest_leaf(const std::vector<size_t>& graph) const {
    std::unordered_map<size_t, std::vector<size_t>> users;
    for (const size_t at : graph) {
      for (const Vertex::Edge& edge : vertices_[at].inputs) {
        if (gradient_with(State::kNan, vertices_[edge.vertex]) != kNone)
          users[edge.vertex].push_back(at);
      }
    }
    if (users.empty()) return {kNone, {}};
    return *std::ranges::max_element(users, {}, [&](const auto& each) {
      return std::pair(sequence_of(each.second.back()), ~each.first);
    });
  }

  std::optional<Origin> trace(const std::vector<size_t>& graph) const {
    const auto [leaf, users] = nearest_leaf(graph);
    if (leaf == kNone) return std::nullopt;
    Origin origin{.pass = Span::Pass::kBackward,
                  .first_nan = gradient_with(State::kNan, vertices_[leaf])};
    std::unordered_set<size_t> seen;
    const auto add = [&](const std::vector<size_t>& more) {
      std::ranges::copy_if(more, std::back_inserter(origin.vertices),
                           [&](size_t at) { return seen.insert(at).second; });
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
    return origin;
  }

  const std::vector<Vertex>& vertices_;
  const Arrays& arrays_;
  Guide& guide_;
  std::vector<Proof> clean_;
};

}  // namespace

std::vector<size_t> inputs_first(const std::vector<Vertex>& vertices) {
  std::vector<size_t> order;
  std::vector<size_t> missing(vertices.size());
  for (size_t at = 0; at < vertices.size(); ++at) {
    missing[at] = vertices[at].inputs.size();
    if (missing[at] == 0) order.push_back(at);
  }
  for (size_t i = 0; i < order.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
    for (const size_t consumer : vertices[order[i]].consumers) {
      if (--missing[consumer] == 0) order.push_back(consumer);
    }
  }
  return order;
}

std::vector<Origin> find_origins(std::vector<Vertex>& vertices, const Arrays& arrays,
                                 Guide& guide) {
  const std::vector<size_t> order = inputs_first(vertices);
  std::vector<Origin> origins = ForwardSearch(vertices, arrays, order).run();
  std::ranges::move(BackwardSearch(vertices, arrays, guide).run(order),
                    std::back_inserter(origins));
  std::ranges::stable_partition(origins, [](const Origin& origin) { return !origin.is_masked; });
  return origins;
}

}  // namespace pyext::nans
