#pragma once

#include "inspect/heap/graph.h"

namespace pyext::heap {

// Writes the expression for a path through the graph, one node at a time. The path ends before a
// link that no expression follows, and starts again at the variable of a suspended frame.
class PathWriter {
 public:
  // `start` has no path if `root` is a frame or a namespace.
  PathWriter(const Graph& graph, Place start, Node root);

  // Where several links lead there, the first `skipped` are passed over.
  void go_to(Node next, size_t skipped);
  Place finish();

 private:
  // The last object that a pack gives members to, and how long its path is.
  struct Model {
    cpython::Object object;
    Members* members = nullptr;
    size_t path_length = 0;
  };

  void follow(const Link& link, Node next);
  void enter_variable(const Link& link);
  void add_key(cpython::Object key, Node next);
  std::string subscript_for(cpython::Object key, Node next);
  bool add_member(const std::string& name, Node next);
  void arrive(Node node);

  const Graph& graph_;
  Values& values_;
  Place place_;
  Node node_;
  bool in_attributes_ = false;  // the node is a dict whose keys are names
  bool in_variable_ = false;    // the node is a frame's variable, and so perhaps its cell
  Node function_ = kNoNode;     // the node is the closure of this one
  Model model_;
};

}  // namespace pyext::heap
