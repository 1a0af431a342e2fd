#pragma once

// One variable of a recursive function, or of a function that many threads or tasks run, is one
// holder.

#include <span>
#include <vector>

#include "inspect/heap/forest.h"

namespace pyext::heap {

// For each variable of each function, the values that count for it in `frames`.
std::vector<std::vector<Node>> values_by_variable(const Graph& graph, const Forest& forest,
                                                  std::span<const Node> frames);

// Puts the heaviest value first. Returns their bytes if there are several and none has the bulk,
// and else 0.
uint64_t weigh_if_alike(std::vector<Node>& values, const FlatArray<uint64_t>& bytes);

// The variables of suspended frames whose values are alike, and have at least `least` bytes
// together. Their bytes are taken from the nodes above them: an event loop's tables lead to all of
// its tasks, and explain nothing.
std::vector<std::vector<Node>> detach_suspended_variables(const Graph& graph, const Forest& forest,
                                                          uint64_t least,
                                                          FlatArray<uint64_t>& bytes);

// The last node on the way to the frames of all these values. kNoNode if there is none, and for
// coroutines, which the event loop keeps.
Node keeper_of_frames(const Graph& graph, const Forest& forest, Node first,
                      std::span<const Node> others);

}  // namespace pyext::heap
