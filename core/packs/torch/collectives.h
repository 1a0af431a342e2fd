#pragma once

#include "inspect/values/stop.h"

namespace pyext::torch {

// Sets the collective of torch.distributed that the process waits in, if there is one.
void read_collective(Stop& stop, const ProcessStacks& stacks, JobRole& role);

}  // namespace pyext::torch
