#pragma once

#include "inspect/values/stop.h"

namespace pyext::openmp {

// Adds the reason to the finding of an uncaught exception, if it was thrown in a parallel region.
void explain_exception(const ProcessStacks& stacks, Diagnosis& diagnosis);

}  // namespace pyext::openmp
