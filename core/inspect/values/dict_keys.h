#pragma once

#include <string>

#include "inspect/values/values.h"

namespace pyext {

// The value that `object[subscript]` stands for in a dict. The subscript is a literal, the repr of
// a key, or a key's address. pyext finds the key by its hash where it can work that out, and
// otherwise compares a limited number of keys. Throws an Error that says whether the key is absent
// or was not found within that limit.
cpython::Object value_for_key(Values& values, cpython::Object object, const std::string& subscript);

// The repr of a key as value_for_key() takes it. That of an enum's member becomes `Split.TRAIN`.
std::string as_subscript(const std::string& repr);

}  // namespace pyext
