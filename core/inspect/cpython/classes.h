#pragma once

#include <string_view>

#include "inspect/cpython/types.h"

namespace pyext::cpython {

// Whether a class or one of its bases is the class `name` of `package`, in whichever module of it.
// Packages move their classes between releases. Throws ReadError.
bool has_base(const Types& types, Object type, std::string_view package, std::string_view name);

}  // namespace pyext::cpython
