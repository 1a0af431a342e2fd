#pragma once

#include "inspect/values/stop.h"

namespace pyext::torch {

// Adds the collective that the process waits in, and the DataLoader sample or the autograd node
// at which it crashed.
void add_diagnoses(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis);

}  // namespace pyext::torch
