#pragma once

#include <span>
#include <string>
#include <vector>

#include "inspect/target/target.h"

namespace pyext {

// The names that /tmp/perf-PID.map gives to generated code, one for each address; empty where it
// gives none. JIT compilers write that file for perf, with a line "START SIZE NAME" for each piece.
std::vector<std::string> names_in_perf_map(Target& target,
                                           std::span<const Address> sorted_addresses);

}  // namespace pyext
