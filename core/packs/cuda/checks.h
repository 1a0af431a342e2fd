#pragma once

#include "packs/pack.h"

namespace pyext::cuda {

// The versions and settings of CUDA, and with a process its libraries' device code.
void check_set_up(Stop* stop, Checks& checks);

}  // namespace pyext::cuda
