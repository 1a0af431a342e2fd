#pragma once

#include <optional>

#include "inspect/values/stop.h"

namespace pyext::dynamic_linking {

// Nothing unless several C++ runtimes are loaded, and the crash is of a kind that this causes.
std::optional<Finding> clash_of_cxx_runtimes(Process& process, const ProcessStacks& stacks,
                                             const Diagnosis& diagnosis);

}  // namespace pyext::dynamic_linking
