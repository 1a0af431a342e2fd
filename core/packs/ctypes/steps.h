#pragma once

#include "control/call_resolver.h"

namespace pyext::ctypes {

control::StepRules step_rules();

// For a function that libffi is about to call.
void stop_in_foreign_function(Address function, control::CallResolver& resolver);

}  // namespace pyext::ctypes
