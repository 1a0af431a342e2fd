#pragma once

#include "apps/run/oom_watch.h"
#include "inspect/stack/merge.h"
#include "inspect/values/stop.h"

namespace pyext::run {

// Adds the largest holders of an OOM victim's memory to its first finding, or a note that says why
// they are missing. `since` is when the reading of the victim began.
void add_holders(Stop& stop, const Reaping& reaping, Clock::time_point since,
                 ProcessStacks& victim);

}  // namespace pyext::run
