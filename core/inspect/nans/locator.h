#pragma once

#include <vector>

#include "inspect/nans/origins.h"

namespace pyext::nans {

// Ties operators to the modules of a model. A graph does not record which module ran an operator,
// but an operator that uses a parameter belongs to that parameter's module. All others are placed
// between two such operators.
class Locator {
 public:
  explicit Locator(const std::vector<Vertex>& vertices);

  // All but its arrays.
  Span span_of(const Origin& origin) const;

 private:
  // The vertices that use parameters among `start` and all before or all after them.
  std::vector<size_t> anchors_from(const std::vector<size_t>& start, bool towards_inputs) const;
  void set_bounds(const std::vector<size_t>& operators, Span& span) const;
  uint64_t sequence_of(size_t at) const { return vertices_[at].node.sequence; }

  const std::vector<Vertex>& vertices_;
  std::vector<ModelPath> modules_;     // whose parameters each vertex uses
  std::vector<uint64_t> checkpoints_;  // the most on any way to each vertex, itself included
};

// The steps with which both start.
ModelPath common_start(const ModelPath& a, const ModelPath& b);

}  // namespace pyext::nans
