#pragma once

#include <vector>

#include "packs/command.h"
#include "packs/context.h"

namespace pyext::cuda {

// break-on-launch.
std::vector<Command> commands();

}  // namespace pyext::cuda
