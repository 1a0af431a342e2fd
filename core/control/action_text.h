#pragma once

#include <string>

#include "control/action.h"
#include "inspect/report/style.h"

namespace pyext::control {

// What a debugger prints for an action: the notices, the reasons to stop, and the place.
std::string action_as_text(const Action& action, const Style& style);
std::string origin_as_text(const NativeOrigin& origin, const Style& style);

}  // namespace pyext::control
