#pragma once

#include "inspect/heap/graph.h"

namespace pyext::heap {

// Gives each node one parent, so that each byte counts for one variable.
//
// A dominator tree would leave what two variables share to neither. Here a node goes to the first
// path that reaches it: the one with the fewest links that no expression follows, from the
// program's own variables before a library's, and then the shortest. What a node dominates is
// always a part of its subtree, and sharing.h finds the other part.
struct Forest {
  // In place of a parent.
  static constexpr Node kUnclaimed = UINT32_MAX;
  static constexpr Node kScope = UINT32_MAX - 1;  // a frame or a namespace
  static constexpr Node kNative = UINT32_MAX - 2;
  static constexpr Node kGarbage = UINT32_MAX - 3;
  static constexpr Node kSubject = UINT32_MAX - 4;
  static constexpr Node kBarred = UINT32_MAX - 5;
  static bool is_node(Node parent) { return parent < kBarred; }

  FlatArray<Node> parent;
  FlatArray<Node> order;  // each comes after its parent
  FlatArray<Node> roots;  // those whose parent is no node

  bool has(Node node) const { return parent[node] != kUnclaimed && parent[node] != kBarred; }
  // From its root to the node. Empty if that is longer than `limit`.
  std::vector<Node> chain_to(Node node, size_t limit = SIZE_MAX) const;
};

Forest forest_of_process(const Graph& graph);
// What would stay if `subject` were freed.
Forest forest_without(const Graph& graph, Node subject);
// What `subject` leads to, short of modules, classes and running frames.
Forest forest_of_value(const Graph& graph, Node subject);

// The bytes of each node's subtree on one device.
FlatArray<uint64_t> weigh(const Graph& graph, const Forest& forest, uint32_t device);

}  // namespace pyext::heap
