#pragma once

#include "support/shell.h"

namespace pyext::rebuild {

bool runs_nvcc(const shell::Command& command);

// Without the options that optimise device code, which nvcc rejects beside -G. A target for
// link-time optimisation, such as lto_90, becomes the plain one of that architecture.
shell::Command without_device_optimisation(const shell::Command& command);

}  // namespace pyext::rebuild
