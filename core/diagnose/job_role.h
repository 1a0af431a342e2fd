#pragma once

#include <span>

#include "values/stop.h"

namespace pyext::diagnose {

// The rank, from the variables of torchrun, MPI or Slurm, and the collective that it waits in.
// What cannot be read adds to `notes`.
JobRole read_role(Stop& stop, const ProcessStacks& stacks, std::vector<std::string>& notes);

// Those variables are inherited. Among live processes of one host, this takes the rank from a
// rank's children, and from a launcher whose children have ranks of their own.
void settle_ranks(std::span<ProcessStacks> processes);

}  // namespace pyext::diagnose
