#pragma once

#include <string>
#include <vector>

#include "inspect/stack/collectives.h"
#include "inspect/values/stop.h"
#include "packs/torch/distributed/recorder.h"

// What torch.distributed's own state says about a process.
//
// groups.h reads the process groups, operations.h what each has been asked to do, and waits.h which
// of that the program waits for. observer.h runs them all at one moment.
namespace pyext::torch::distributed {

// Sets what torch knows of the process's rank, and of what it waits for. The rest of `role` stays.
// `stacks` are those of all threads, read at this stop. `role.state` stays null in a process that
// has no group and is not making one, and in the forked child of a rank. Returns notes on what
// could not be read.
std::vector<std::string> read_role(Stop& stop, const ProcessStacks& stacks, Extent extent,
                                   JobRole& role);

}  // namespace pyext::torch::distributed
