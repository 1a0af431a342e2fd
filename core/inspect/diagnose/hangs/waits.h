#pragma once

#include "inspect/values/stop.h"

namespace pyext::diagnose {

// Sets the `wait` of each thread that sleeps on a futex with no time limit, or needs the GIL. A
// thread whose wait cannot be read adds to `notes`.
void read_waits(Stop& stop, ProcessStacks& stacks, std::vector<std::string>& notes);

// Null unless exactly one thread holds a GIL. With several interpreters, which GIL is which is not
// known.
const ThreadStack* gil_holder(const ProcessStacks& stacks);

}  // namespace pyext::diagnose
