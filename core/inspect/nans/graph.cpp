#include "inspect/nans/graph.h"

#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::nans {
namespace {

constexpr size_t kMostVertices = 1'000'000;

}  // namespace

size_t Graph::vertex_at(Address address) {
  if (!address) return kNone;
  if (vertices_.size() == kMostVertices && !positions_.contains(address)) {
    has_too_many_ = true;
    return kNone;
  }
  const auto [entry, is_new] = positions_.try_emplace(address, vertices_.size());
  if (is_new) vertices_.push_back({.address = address, .is_pending = pending_.contains(address)});
  return entry->second;
}

void Graph::add_running(const RunningPasses& passes) {
  pending_ = passes.pending;
  for (const Address root : passes.roots) {
    if (const size_t at = vertex_at(root); at != kNone) vertices_[at].is_running_root = true;
  }
}

void Graph::add_evidence(Vertex::Edge result, size_t array) {
  Vertex& vertex = vertices_[result.vertex];
  if (arrays_[array].state == State::kFinite) vertex.finite.try_emplace(result.output, array);
  if (arrays_[array].state != State::kNan || vertex.nan != kNone) return;
  vertex.nan = array;
  vertex.is_nan_unwritten = !guides_.was_written(arrays_[array].handle);
}

void Graph::add_result(size_t array) try {
  const Array& each = arrays_[array];
  if (vertex_at(each.view.node) == kNone) return;
  const auto output = guides_.output_in(each.handle);
  if (!output) return;
  const size_t at = vertex_at(output->node);
  if (at == kNone) return;
  add_evidence({at, output->index}, array);
  const bool is_scalar = each.role != Role::kSaved && each.view.has_shape && each.view.count() == 1;
  if (is_scalar && vertices_[at].scalar == kNone) vertices_[at].scalar = array;
} catch (const ReadError& error) {
  log::failure("tell which operator has made an array", error);
}

void Graph::add_saved(size_t at, const SavedArray& saved) {
  const size_t array =
      arrays_.add_native({.handle = saved.array,
                          .role = Role::kSaved,
                          .saved_by = at,
                          .is_checkpoint_input = saved.kind == SavedArray::Kind::kCheckpointInput});
  const Array& found = arrays_[array];
  const bool has_nan = found.state == State::kNan;
  // A finite by-product says nothing of the result.
  if (saved.kind == SavedArray::Kind::kResult ||
      (saved.kind == SavedArray::Kind::kByProduct && has_nan)) {
    add_evidence({at, 0}, array);
  } else if (has_nan && !found.view.requires_grad) {
    if (saved.kind == SavedArray::Kind::kInput) vertices_[at].outside_nans.push_back(array);
    if (saved.kind == SavedArray::Kind::kInputOrIntermediate)
      vertices_[at].saved_nans.push_back(array);
  }
}

void Graph::read(size_t at) {
  Node node = guides_.node_at(vertices_[at].address).value_or(Node{});
  for (const Output& input : node.inputs) {
    const size_t producer = vertex_at(input.node);
    if (producer == kNone) {
      vertices_[at].has_outside_inputs = true;
      continue;
    }
    vertices_[at].inputs.push_back({producer, input.index});
    vertices_[producer].consumers.push_back(at);
  }
  if (node.leaf)
    vertices_[at].leaf = arrays_.add_native({.handle = node.leaf, .role = Role::kOther});
  for (const SavedArray& saved : node.saved) add_saved(at, saved);
  for (const cpython::Object object : node.objects) walk_.add_object(object);
  vertices_[at].node = std::move(node);
}

void Graph::grow() {
  while (arrays_done_ < arrays_.size() || vertices_done_ < vertices_.size()) {
    check_interrupt();
    if (arrays_done_ < arrays_.size()) {
      add_result(arrays_done_++);
      continue;
    }
    const size_t at = vertices_done_++;
    try {
      read(at);
    } catch (const Error& error) {
      log::failure("read a node of a graph", error);
      if (unreadable_++ == 0) why_unreadable_ = error.what();
      vertices_[at].node.name = "an unreadable node";
      vertices_[at].has_outside_inputs = true;
    }
  }
}

std::vector<std::string> Graph::gaps() const {
  uint64_t released = 0;
  uint64_t packed = 0;
  uint64_t incomplete = 0;
  for (const Vertex& vertex : vertices_) {
    released += vertex.node.is_released ? 1 : 0;
    packed += vertex.node.packed;
    incomplete += vertex.node.is_complete ? 0 : 1;
  }
  std::vector<std::string> gaps;
  if (released > 0) gaps.emplace_back("Backward has freed tensors that the graph had saved.");
  if (packed > 0) {
    gaps.push_back(fmt::format(
        "Hooks have packed {}, as checkpointing and offloading do. Only the tensors that the "
        "packed objects hold were checked.",
        count_of(packed, "saved tensor")));
  }
  if (incomplete > 0) {
    gaps.push_back(fmt::format("{} may have saved tensors that pyext cannot find.",
                               count_of(incomplete, "operator")));
  }
  if (unreadable_ > 0) {
    gaps.push_back(fmt::format("{} of the graph could not be read: {}",
                               count_of(unreadable_, "node"), why_unreadable_));
  }
  if (has_too_many_)
    gaps.push_back(fmt::format("pyext reads at most {} nodes.", with_commas(kMostVertices)));
  return gaps;
}

}  // namespace pyext::nans
