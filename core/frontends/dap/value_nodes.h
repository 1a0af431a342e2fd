#pragma once

// The rows for what pyext reads itself: Python's variables and objects, and arrays.

#include "frontends/dap/variable_node.h"

namespace pyext::dap {

// How to get to a value.
struct ValueWay {
  std::function<ValueContent(const Reading&)> find;
  std::optional<control::Destination> destination;
  bool is_slice = false;  // of an array, so that it has no facts of its own
};

// `content` is what `way` leads to during this `reading`.
NodePtr value_node(Node::Label label, ValueWay way, ValueContent content, const Reading& reading);

// The scopes of a Python frame.
NodePtr python_locals_node();
NodePtr python_globals_node();

}  // namespace pyext::dap
