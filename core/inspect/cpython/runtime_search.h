#pragma once

#include <optional>

#include "inspect/cpython/layout.h"
#include "inspect/symbols/libraries.h"
#include "platform/memory/memory.h"

// Finds the runtime in an interpreter's variables, for a core whose interpreter's file is missing.
// A core has those variables, but not the symbols that name them.
namespace pyext::cpython {

// From 3.13 the runtime starts with this text.
inline constexpr std::string_view kDebugCookie = "xdebugpy";

std::optional<Address> find_runtime_by_cookie(Library& interpreter, Memory& memory);

// For any release: the place from which the layout leads to an interpreter, to a thread, and back.
std::optional<Address> find_runtime_by_shape(Library& interpreter, Memory& memory,
                                             const Layout& layout);

}  // namespace pyext::cpython
