#include "inspect/nans/losses.h"

#include <algorithm>
#include <ranges>

#include "support/interrupt.h"

namespace pyext::nans {
namespace {

constexpr size_t kSeveralLosses = kNone - 1;

}  // namespace

Losses::Losses(const std::vector<Vertex>& vertices, const std::vector<size_t>& order)
    : vertices_(vertices), sole_losses_(vertices.size(), kNone), uses_(vertices.size()) {
  for (const size_t at : std::views::reverse(order)) {
    const Vertex& vertex = vertices[at];
    if (is_loss(at)) sole_losses_[at] = at;
    const size_t loss = sole_losses_[at];
    if (loss == kNone) continue;
    for (const Vertex::Edge& edge : vertex.inputs) {
      size_t& theirs = sole_losses_[edge.vertex];
      theirs = theirs == kNone || theirs == loss ? loss : kSeveralLosses;
    }
    if (loss == kSeveralLosses) continue;
    if (vertex.node.is_released || vertex.is_running_root) {
      uses_[loss] = Use::kUsed;
    } else if (!vertex.node.saved.empty() || vertex.node.packed > 0) {
      uses_[loss] = std::max(uses_[loss], Use::kRetained);
    }
  }
}

bool Losses::is_loss(size_t at) const {
  const Vertex& vertex = vertices_[at];
  return vertex.is_running_root || (vertex.scalar != kNone && vertex.consumers.empty());
}

bool Losses::is_finite_loss(size_t at) const {
  const Vertex& vertex = vertices_[at];
  return is_loss(at) && vertex.nan == kNone && (vertex.is_running_root || !vertex.finite.empty());
}

bool Losses::has_finite(const std::vector<size_t>& graph) const {
  return std::ranges::any_of(graph, [&](size_t at) { return is_finite_loss(at); });
}

std::vector<size_t> Losses::with_nan(const std::vector<size_t>& graph) const {
  std::vector<size_t> found;
  std::ranges::copy_if(graph, std::back_inserter(found),
                       [&](size_t at) { return is_loss(at) && vertices_[at].nan != kNone; });
  return found;
}

std::unordered_set<size_t> Losses::unused_in(const std::vector<size_t>& graph) const {
  const bool has_run =
      std::ranges::any_of(graph, [&](size_t at) { return vertices_[at].node.is_released; });
  const bool has_run_from_finite = std::ranges::any_of(
      graph, [&](size_t at) { return is_finite_loss(at) && uses_[at] == Use::kUsed; });
  std::unordered_set<size_t> unused;
  for (const size_t at : graph) {
    if (!is_loss(at) || uses_[at] == Use::kUsed) continue;
    if (has_run_from_finite || (has_run && is_retained(at))) unused.insert(at);
  }
  return unused;
}

std::vector<size_t> Losses::without_nan_after(const std::vector<size_t>& operators) const {
  std::unordered_set<size_t> seen;
  std::vector<size_t> found;
  for (std::vector<size_t> waiting = operators; !waiting.empty();) {
    check_interrupt();
    const size_t at = waiting.back();
    waiting.pop_back();
    if (!seen.insert(at).second) continue;
    if (is_loss(at) && vertices_[at].nan == kNone) found.push_back(at);
    std::ranges::copy(vertices_[at].consumers, std::back_inserter(waiting));
  }
  std::ranges::sort(found, std::greater(), [&](size_t at) { return vertices_[at].node.sequence; });
  return found;
}

bool Losses::may_carry_nan_to(const std::vector<size_t>& operators,
                              std::vector<size_t> losses) const {
  std::unordered_set<size_t> seen;
  for (std::vector<size_t> waiting = std::move(losses); !waiting.empty();) {
    check_interrupt();
    const size_t at = waiting.back();
    waiting.pop_back();
    if (!seen.insert(at).second) continue;
    for (const Vertex::Edge& edge : vertices_[at].inputs) {
      if (!vertices_[edge.vertex].finite.contains(edge.output)) waiting.push_back(edge.vertex);
    }
  }
  return std::ranges::any_of(operators, [&](size_t at) { return seen.contains(at); });
}

}  // namespace pyext::nans
