#pragma once

#include <vector>

#include "commands/command.h"

namespace pyext {

// py-native-bt and py-bt.
std::vector<Command> stack_commands();

}  // namespace pyext
