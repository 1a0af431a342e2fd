#include "inspect/values/object_walker.h"

#include "inspect/cpython/containers.h"
#include "inspect/cpython/objects.h"
#include "inspect/values/object_children.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

using cpython::Object;

// Code leads to everything in the program, and the rest of these to nothing.
bool is_dead_end(const cpython::Type& type) {
  for (const std::string_view name :
       {"int", "float", "str", "bytes", "NoneType", "module", "type", "function"}) {
    if (type.derives_from(name)) return true;
  }
  return false;
}

}  // namespace

template <class MakePath>
void ObjectWalker::add(Object object, size_t depth, MakePath path) {
  check_interrupt();
  bool is_leaf = true;
  try {
    is_leaf = is_dead_end(types_.of(object));
  } catch (const ReadError& error) {
    log::failure("read the type of an object to search", error);
    complete_ = false;
  }
  if (is_leaf && visit_leaf_) visit_leaf_(object, path);
  if (is_leaf || seen_.contains(object)) return;
  if (depth > limits_.depth || seen_.size() >= limits_.objects) {
    complete_ = false;
    return;
  }
  seen_.insert(object);
  waiting_.push_back({object, path(), depth});
}

void ObjectWalker::visit(const Waiting& at) {
  if (!visit_(at.object, at.path)) return;
  const bool has_no_more =
      for_each_child(values_, at.object, limits_.items, [&](const Child& child) {
        add(child.object, at.depth + 1, [&] { return child.path(values_, at.path); });
      });
  if (!has_no_more) complete_ = false;
}

void ObjectWalker::add_locals(const cpython::Frame& frame) {
  try {
    const cpython::Variables variables = cpython::read_locals(types_, frame);
    if (variables.names_not_read > 0) complete_ = false;
    for (const cpython::Variable& variable : variables.found) {
      add(variable.value, 0, [&] { return variable.name; });
    }
  } catch (const ReadError& error) {
    log::failure("search a frame's locals", error);
    complete_ = false;
  }
}

void ObjectWalker::add_globals(const cpython::Frame& frame) {
  const cpython::Python& python = types_.python();
  try {
    const Object globals = python.read(frame.address, python.layout.frame.globals);
    if (!seen_.insert(globals).second) return;
    for (const cpython::Item& item : cpython::Dict::of(python, globals).items(limits_.objects)) {
      add(item.value, 0, [&] { return cpython::read_str(python, item.key); });
    }
  } catch (const ReadError& error) {
    log::failure("search a frame's globals", error);
    complete_ = false;
  }
}

void ObjectWalker::walk() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    try {
      visit(waiting_.front());
    } catch (const ReadError& error) {
      log::failure("search an object", error);
      complete_ = false;
    }
  }
}

}  // namespace pyext
