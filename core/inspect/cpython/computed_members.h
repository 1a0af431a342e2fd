#pragma once

#include <vector>

#include "inspect/cpython/types.h"

namespace pyext::cpython {

// The attributes of built-in types that are stored as members are, but that no table lists:
// those of exceptions and tracebacks, and a function's defaults.
std::vector<Type::Member> computed_members(const Layout& layout, const Type& type);

}  // namespace pyext::cpython
