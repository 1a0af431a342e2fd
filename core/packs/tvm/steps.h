#pragma once

#include "control/step_rules.h"

namespace pyext::tvm {

control::StepRules step_rules();

}  // namespace pyext::tvm
