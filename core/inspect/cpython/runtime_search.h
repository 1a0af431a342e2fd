#pragma once

#include <functional>
#include <optional>

#include "inspect/cpython/layout.h"
#include "inspect/symbols/libraries.h"
#include "platform/memory/memory.h"

// Finds the runtime in an interpreter's variables, if the interpreter's file is missing. A core has
// those variables but no symbols, and a program that embeds Python need not export any.
namespace pyext::cpython {

// The first word among a library's variables that passes the test. The library must have a binary.
std::optional<Address> search_variables(Library& library,
                                        const std::function<bool(Address)>& is_wanted);

// From 3.13 the runtime starts with this text.
inline constexpr std::string_view kDebugCookie = "xdebugpy";

// Judges by the library's image in memory. After a system upgrade many processes have a library
// whose file is gone, and they are not all to be suspected.
bool may_hold_interpreter(Target& target, AddressRange image);

std::optional<Address> find_runtime_by_cookie(Library& interpreter, Memory& memory);

// For any release: the place from which the layout leads to an interpreter, to a thread, and back.
std::optional<Address> find_runtime_by_shape(Library& interpreter, Memory& memory,
                                             const Layout& layout);

}  // namespace pyext::cpython
