#pragma once

#include "control/step_rules.h"

namespace pyext::cffi {

control::StepRules step_rules();

}  // namespace pyext::cffi
