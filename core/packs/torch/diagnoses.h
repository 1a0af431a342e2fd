#pragma once

#include "inspect/values/stop.h"

namespace pyext::torch {

// Adds the process's place in a distributed job, and the DataLoader sample or the autograd node
// at which it crashed.
void add_diagnoses(Stop& stop, const ProcessStacks& stacks, Diagnosis& diagnosis);

}  // namespace pyext::torch
