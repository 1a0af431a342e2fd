#pragma once

#include <span>

#include "inspect/values/stop.h"

namespace pyext::diagnose {

// The rank, from the variables of a launcher such as MPI or Slurm. What cannot be read adds to
// `notes`.
JobRole read_role(Stop& stop, std::vector<std::string>& notes);

// Those variables are inherited. Among live processes of one host, this takes the rank from a
// rank's children, and from a launcher whose children have ranks of their own.
void settle_ranks(std::span<ProcessStacks> processes);

}  // namespace pyext::diagnose
