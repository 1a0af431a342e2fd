#pragma once

#include <vector>

#include "inspect/values/stop.h"

namespace pyext::diagnose {

// Stuck or only slow: samples a running process for so long, and never stops it. The first finding
// is the conclusion.
std::vector<Finding> watch_progress(int pid, double seconds, BinaryCache& binaries);

}  // namespace pyext::diagnose
