#pragma once

#include <vector>

#include "packs/command.h"

namespace pyext::autograd {

// autograd-queue and autograd-graph.
std::vector<Command> commands();

}  // namespace pyext::autograd
