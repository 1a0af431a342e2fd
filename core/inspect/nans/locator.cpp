#include "inspect/nans/locator.h"

#include <algorithm>

#include "support/interrupt.h"

namespace pyext::nans {

ModelPath common_start(const ModelPath& a, const ModelPath& b) {
  return {a.begin(), std::ranges::mismatch(a, b).in1};
}

Locator::Locator(const std::vector<Vertex>& vertices)
    : vertices_(vertices), modules_(vertices.size()), checkpoints_(vertices.size()) {
  // The module whose parameter each vertex puts out, perhaps transposed or cast.
  std::vector<const ModelPath*> carried(vertices.size());
  for (const size_t at : inputs_first(vertices)) {
    const Vertex& vertex = vertices[at];
    for (const Vertex::Edge& edge : vertex.inputs)
      checkpoints_[at] = std::max(checkpoints_[at], checkpoints_[edge.vertex]);
    if (vertex.node.is_checkpoint) ++checkpoints_[at];
    if (!vertex.module.empty()) {
      if (vertex.leaf == kNone) {
        modules_[at] = vertex.module;
      } else {
        carried[at] = &vertex.module;
      }
      continue;
    }
    const bool carries = vertex.node.traits.only_moves || vertex.node.traits.only_casts;
    bool is_first = true;
    for (const Vertex::Edge& edge : vertex.inputs) {
      const ModelPath* module = carried[edge.vertex];
      if (!module) continue;
      if (carries) {
        carried[at] = module;
      } else {
        modules_[at] =
            std::exchange(is_first, false) ? *module : common_start(modules_[at], *module);
      }
    }
  }
}

std::vector<size_t> Locator::anchors_from(const std::vector<size_t>& start,
                                          bool towards_inputs) const {
  std::vector<bool> seen(vertices_.size());
  std::vector<size_t> found;
  const auto add = [&](size_t at) {
    if (!seen[at]) found.push_back(at);
    seen[at] = true;
  };
  std::ranges::for_each(start, add);
  for (size_t i = 0; i < found.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
    check_interrupt();
    const Vertex& vertex = vertices_[found[i]];
    if (towards_inputs) {
      for (const Vertex::Edge& edge : vertex.inputs) add(edge.vertex);
    } else {
      std::ranges::for_each(vertex.consumers, add);
    }
  }
  std::erase_if(found, [&](size_t at) { return modules_[at].empty(); });
  std::ranges::sort(found, {}, [&](size_t at) { return sequence_of(at); });
  return found;
}

void Locator::set_bounds(const std::vector<size_t>& operators, Span& span) const {
  std::vector<size_t> before = anchors_from(operators, true);
  std::vector<size_t> after = anchors_from(operators, false);
  std::unordered_set<size_t> all(before.begin(), before.end());
  all.insert(after.begin(), after.end());
  std::erase_if(before,
                [&](size_t at) { return sequence_of(at) > sequence_of(operators.front()); });
  std::erase_if(after, [&](size_t at) { return sequence_of(at) < sequence_of(operators.back()); });
  if (!before.empty()) span.first = {modules_[before.back()], before.back() == operators.front()};
  if (!after.empty()) span.last = {modules_[after.front()], after.front() == operators.back()};
  if (before.empty() || after.empty()) return;
  // If a module runs twice, the span may lie between the two calls.
  const auto runs_once = [&](size_t anchor) {
    return std::ranges::count_if(all,
                                 [&](size_t at) { return modules_[at] == modules_[anchor]; }) == 1;
  };
  span.is_in_one_call =
      before.back() == after.front() || runs_once(before.back()) || runs_once(after.front());
}

Span Locator::span_of(const Origin& origin) const {
  Span span{.pass = origin.pass,
            .is_masked = origin.is_masked,
            .is_running = origin.is_running,
            .is_retained = origin.is_retained,
            .is_conditional = origin.is_conditional};
  std::vector<size_t> operators;
  std::ranges::copy_if(origin.vertices, std::back_inserter(operators),
                       [&](size_t at) { return !vertices_[at].node.traits.only_moves; });
  if (operators.empty()) operators = origin.vertices;
  std::ranges::sort(operators, {}, [&](size_t at) { return sequence_of(at); });
  for (const size_t at : operators) {
    const Vertex& vertex = vertices_[at];
    span.operators.push_back({vertex.node.name, vertex.node.sequence, vertex.address, modules_[at],
                              vertex.node.line, vertex.node.traits.is_suspect,
                              vertex.node.is_checkpoint ? checkpoints_[at] : 0});
    if (origin.pass == Span::Pass::kBackward) continue;
    span.has_outside_inputs = span.has_outside_inputs || vertex.has_outside_inputs;
    span.is_released = span.is_released || vertex.node.is_released;
    span.is_packed = span.is_packed || vertex.node.packed > 0 || vertex.node.is_checkpoint;
  }
  set_bounds(operators, span);
  return span;
}

}  // namespace pyext::nans
