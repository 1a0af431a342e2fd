#pragma once

#include "packs/dynamic_linking/load_failure.h"

namespace pyext::dynamic_linking {

// Says why the loader could not find the symbol or the version, and what to change.
Finding explain_failure(Process& process, const LoadFailure& failure, const ProcessStacks& stacks);

}  // namespace pyext::dynamic_linking
