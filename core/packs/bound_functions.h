#pragma once

#include <span>

#include "control/call_resolver.h"

namespace pyext {

// One overload of a C++ binding library. The library compiles a function for it that converts the
// arguments, and stores beside that what the author gave: a pointer to a function or to a member
// function, or a lambda's captures.
struct BoundFunction {
  Address converter;
  Address captures;  // where those are stored
  // If the library does not clear that room, a lambda that captures nothing leaves old bytes there.
  bool captures_may_be_stale = false;
};

// Stops in the author's function. `objects` are the C++ objects that it may be called on.
void stop_in(const BoundFunction& bound, std::span<const Address> objects,
             control::CallResolver& resolver);

}  // namespace pyext
