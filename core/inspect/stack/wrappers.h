#pragma once

#include <span>
#include <string_view>

#include "inspect/stack/conventions.h"

namespace pyext {

// The kind of wrapper that a Python site is: by one of the packs' rules, by a rule for the standard
// library, or as a decorator. Empty if it is none. `is_nested` says that its function is defined in
// another.
std::string_view kind_of_wrapper(const Site& site, bool is_nested,
                                 std::span<const WrapperRule> rules);

}  // namespace pyext
