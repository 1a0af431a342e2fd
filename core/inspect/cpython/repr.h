#pragma once

#include <functional>
#include <optional>
#include <string>

#include "inspect/cpython/types.h"

namespace pyext::cpython {

inline constexpr size_t kDeepestValue = 10;

// What others know about objects that are not the interpreter's own.
struct Presenters {
  // An object's whole text, or nothing to leave it to pyext's usual ways.
  std::function<std::optional<std::string>(Object, const Type&)> text;
  // The attributes to show for an instance.
  std::function<Types::Attributes(Object, size_t limit)> attributes;
};

// An object as repr() would give it, from memory alone, cut after `length` characters and then
// given its length. An instance is its class and attributes. A part that cannot be read says so.
std::string repr(Types& types, const Presenters& presenters, Object object, size_t length);

}  // namespace pyext::cpython
