#pragma once

#include "inspect/heap/forest.h"

namespace pyext::heap {

// Puts a chain of nodes into words. The graph has no names, so this reads each link again.
class Places {
 public:
  // `subject` is the path of the root of a value's forest.
  Places(const Graph& graph, const Forest& forest, std::string subject = "");

  Place of(Node node) const { return of_chain(forest_.chain_to(node)); }
  // `target` as `source` refers to it, after it has done so `skipped` times.
  Place through(Node source, Node target, size_t skipped = 0) const;

  // Whether the node is only the inside of its parent: an instance's dict, a dict in which a
  // model keeps what are shown as its members, or what a pack calls so.
  bool is_inside(Node node) const;
  bool is_dict_of(Node instance, Node dict) const;

 private:
  Place of_chain(const std::vector<Node>& chain, size_t skipped = 0) const;
  Place of_root(Node root) const;

  const Graph& graph_;
  const Forest& forest_;
  std::string subject_;
};

// Whether an expression leads from `source` to `target`.
bool has_named_edge(const Graph& graph, Node source, Node target);

}  // namespace pyext::heap
