#pragma once

#include "packs/command.h"

namespace pyext::asyncio {

// py-tasks. It also shows the suspended stacks of other packs.
Command tasks_command();

}  // namespace pyext::asyncio
