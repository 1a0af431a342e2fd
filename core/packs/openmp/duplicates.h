#pragma once

#include "inspect/values/stop.h"

namespace pyext::openmp {

// Adds a finding if the process has crashed inside one of several OpenMP runtimes.
void diagnose_duplicates(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis);

}  // namespace pyext::openmp
