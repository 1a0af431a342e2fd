#pragma once

#include <span>
#include <string_view>

#include "inspect/stack/conventions.h"

namespace pyext {

// The kind of wrapper that a Python site is: by one of the packs' rules, by a rule for the standard
// library, or as a decorator. Empty if it is none. `lines` are those of its file, and `first_line`
// is where its function starts.
std::string_view kind_of_wrapper(const Site& site, int first_line,
                                 std::span<const std::string> lines,
                                 std::span<const WrapperRule> rules);

}  // namespace pyext
