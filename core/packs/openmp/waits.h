#pragma once

#include "inspect/values/stop.h"

namespace pyext::openmp {

// GCC's runtime keeps its pool of threads across a fork, and the child then waits for them.
void explain_wait(Stop& stop, const ProcessStacks& stacks, const ThreadStack& thread, Wait& wait);

}  // namespace pyext::openmp
