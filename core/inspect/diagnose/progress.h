#pragma once

#include <map>
#include <vector>

#include "inspect/values/stop.h"

namespace pyext::diagnose {

// Stuck or only slow: samples running processes for so long, all in the same time, and never stops
// them. The first finding of each is the conclusion. One that cannot be read to the end is left
// out.
std::map<int, std::vector<Finding>> watch_progress(const std::vector<int>& pids, double seconds,
                                                   BinaryCache& binaries);

}  // namespace pyext::diagnose
