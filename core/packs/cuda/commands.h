#pragma once

#include <vector>

#include "packs/command.h"
#include "packs/context.h"

namespace pyext::cuda {

// break-on-launch.
std::vector<Command> commands();

// If a GPU's thread is in focus, puts it first, above the host's frames of its launch.
void add_device_stack(Context& context, ProcessStacks& stacks);

}  // namespace pyext::cuda
