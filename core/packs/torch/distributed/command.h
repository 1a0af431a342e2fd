#pragma once

#include "packs/command.h"

namespace pyext::torch::distributed {

Command collectives_command();

}  // namespace pyext::torch::distributed
