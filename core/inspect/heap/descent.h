#pragma once

#include "inspect/heap/places.h"

namespace pyext::heap {

// A subtree of the forest that deserves a line, without the subtrees of other candidates.
struct Candidate {
  Node node = kNoNode;   // or Forest::kNative or kGarbage, for all other roots of that sort
  Node items = kNoNode;  // the container whose items the line counts; it may be beyond `node`
  uint64_t bytes = 0;
  bool is_rest = false;
  std::vector<Node> alike;  // the same variable in other frames of its function, which counts too
};

// Goes down from each variable to the most specific value that explains the bulk of what it holds.
// The largest come first. Very small variables are left out. `bytes` is as weigh() gives it, and
// afterwards lacks what detach_suspended_variables() takes.
std::vector<Candidate> find_candidates(const Graph& graph, const Forest& forest,
                                       const Places& places, FlatArray<uint64_t>& bytes);

}  // namespace pyext::heap
