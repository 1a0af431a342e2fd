#include "inspect/values/object_walker.h"

#include "inspect/cpython/containers.h"
#include "inspect/cpython/objects.h"
#include "inspect/values/path.h"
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
  try {
    if (is_dead_end(types_.of(object)) || seen_.contains(object)) return;
  } catch (const ReadError& error) {
    log::failure("read the type of an object to search", error);
    complete_ = false;
    return;
  }
  if (depth > limits_.depth || seen_.size() >= limits_.objects) {
    complete_ = false;
    return;
  }
  seen_.insert(object);
  waiting_.push_back({object, path(), depth});
}

std::vector<cpython::Item> ObjectWalker::take(cpython::Items items) {
  if (!items.is_complete()) complete_ = false;
  return std::move(items.found);
}

void ObjectWalker::visit(const Waiting& at) {
  const cpython::Python& python = types_.python();
  if (!visit_(at.object, at.path)) return;
  const cpython::Type& type = types_.of(at.object);
  if (const bool deque = type.derives_from("collections.deque");
      deque || type.derives_from("list") || type.derives_from("tuple")) {
    const auto items = deque ? cpython::read_deque(python, at.object, limits_.items + 1).items
                             : cpython::sequence_items(python, at.object, limits_.items + 1);
    if (items.size() > limits_.items) complete_ = false;
    for (size_t i = 0; i < items.size(); ++i) {
      add(items[i], at.depth + 1, [&] { return fmt::format("{}[{}]", at.path, i); });
    }
  } else if (type.derives_from("dict")) {
    for (const cpython::Item& item :
         take(cpython::Dict::of(python, at.object).read(limits_.items))) {
      add(item.value, at.depth + 1,
          [&] { return fmt::format("{}[{}]", at.path, key_text(values_, item.key)); });
    }
  } else if (type.derives_from("set") || type.derives_from("frozenset")) {
    for (const cpython::Item& item : take(cpython::set_items(python, at.object, limits_.items))) {
      add(item.key, at.depth + 1, [&] { return hex(item.key); });
    }
  }
  const auto follow = [&](const cpython::Types::Attributes& attributes) {
    if (!attributes.complete) complete_ = false;
    for (const auto& attribute : attributes.found) {
      add(attribute.value, at.depth + 1, [&] { return at.path + "." + attribute.name; });
    }
  };
  // Such as a bound method's self, and the arguments of a functools.partial.
  for (const cpython::Type::Member& member : type.members) {
    if (const auto value = python.memory.read<Object>(at.object + member.offset)) {
      add(value, at.depth + 1, [&] { return at.path + "." + member.name; });
    }
  }
  follow(values_.attributes(at.object, limits_.items));
  if (values_.members_of(at.object)) follow(types_.attributes(at.object, limits_.items));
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
