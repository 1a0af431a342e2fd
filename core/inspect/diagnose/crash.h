#pragma once

#include <vector>

#include "inspect/values/stop.h"

namespace pyext::diagnose {

// The cause of the crash, and then what the program was doing. Nothing without a crash, or a
// death that a signal handler made of one. A diagnosis that fails adds to `notes`.
std::vector<Finding> explain_crash(Stop& stop, const ProcessStacks& stacks,
                                   std::vector<std::string>& notes);

}  // namespace pyext::diagnose
