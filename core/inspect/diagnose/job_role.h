#pragma once

#include <string_view>

#include "inspect/values/stop.h"

// Ranks from the variables of launchers, for a process in which no pack has found a library's own
// state. Those variables are inherited, so a launcher and a worker have them too.
//
// A process that has such a variable but is no rank keeps JobRole::rank_variable.
namespace pyext::diagnose {

// What the environment says. What cannot be read adds to `notes`.
JobRole read_role(Stop& stop, std::vector<std::string>& notes);

// After the packs have spoken, takes the rank from a process whose own stacks or parent show that
// it has only inherited it.
void settle_own_rank(Stop& stop, ProcessStacks& stacks);

// For a live process that was read alone: whether it has a rank, and not from a Python process
// above it.
bool is_rank(const ProcessStacks& stacks);

// Whether the variable is one of a launcher of tasks, such as MPI or Slurm. A task may itself start
// several ranks.
bool is_task_variable(std::string_view variable);
// Whether a launcher that sets `variable` can be started by one that sets `outer`, or is that one.
bool is_within(std::string_view variable, std::string_view outer);

}  // namespace pyext::diagnose
