#pragma once

#include <set>
#include <string>
#include <vector>

#include "control/host.h"
#include "inspect/diagnose/unbound.h"

namespace pyext::control {

// break-why: a paragraph on each breakpoint that something is amiss with, or with `all` on each. A
// breakpoint numbered 0 is only a location. `seen` are libraries that the last process had.
std::string explain_breakpoints(const std::vector<Breakpoint>& breakpoints, bool all,
                                const std::set<std::string>& seen, Host& host);

// Why each of these locations has no code. Nothing where pyext finds no reason.
std::vector<std::optional<diagnose::Reason>> find_reasons_not_to_bind(
    const std::vector<std::string>& locations, const std::set<std::string>& seen, Host& host);

}  // namespace pyext::control
