#include "inspect/nans/origins.h"

#include <algorithm>
#include <ranges>

#include "inspect/nans/backward.h"
#include "support/interrupt.h"

namespace pyext::nans {
namespace {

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

}  // namespace

std::vector<size_t> ranked_arrays(std::vector<std::pair<uint64_t, size_t>> ranked) {
  std::ranges::sort(ranked);
  std::vector<size_t> arrays;
  std::unordered_set<size_t> seen;
  for (const auto& [rank, array] : ranked) {
    if (seen.insert(array).second) arrays.push_back(array);
  }
  return arrays;
}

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
  add_backward_origins(vertices, order, arrays, guide, origins);
  std::ranges::stable_partition(origins, [](const Origin& origin) { return !origin.is_masked; });
  return origins;
}

}  // namespace pyext::nans
