#pragma once

// Where in a graph a NaN was born.
//
// Forward: an operator that puts out a NaN has made it, or has taken it from an input. So the
// search starts at an array with NaN, and goes back along every input that is not known to have
// been finite. One of the operators on those ways has made the NaN, or has taken it from outside
// the graph. Of the arrays with NaN, those count that have no other one before them.
//
// Backward is the same in reverse. It starts at a leaf whose gradient has NaN, and goes towards the
// loss until it meets operators that are known to have received a finite gradient.
//
// What is not known only makes the set of operators larger. It never moves it.

#include <utility>
#include <vector>

#include "inspect/nans/graph.h"

namespace pyext::nans {

// Vertices and arrays are given by their positions.
struct Origin {
  Span::Pass pass = Span::Pass::kForward;
  std::vector<size_t> vertices;
  std::vector<size_t> finite;  // the nearest first
  size_t first_nan = kNone;
  std::vector<size_t> sources;
  bool is_masked = false;

  // As in a Span.
  std::vector<size_t> losses;
  bool is_running = false;
  bool is_retained = false;
  bool is_conditional = false;
  size_t family = kNone;  // the same for backward origins whose graphs share a NaN gradient
};

inline constexpr size_t kMostOrigins = 32;  // of each pass

// The likeliest cause first. This adds to the vertices what follows from their neighbours.
std::vector<Origin> find_origins(std::vector<Vertex>& vertices, const Arrays& arrays, Guide& guide);

// The arrays of pairs of a rank and an array, each once, from the lowest rank up.
std::vector<size_t> ranked_arrays(std::vector<std::pair<uint64_t, size_t>> ranked);

// Each vertex after all of its inputs. Only damage makes a cycle, whose vertices are left out.
std::vector<size_t> inputs_first(const std::vector<Vertex>& vertices);

}  // namespace pyext::nans
