#pragma once

#include <string>

#include "inspect/values/values.h"

namespace pyext {

// For a pack whose text of one object holds that of another, such as an element of an array of
// objects. Unlike Values::repr(), it gives "..." where such texts nest deeply, as in a cycle.
std::string inner_repr(Values& values, cpython::Object object, size_t length = kListedLength);

}  // namespace pyext
