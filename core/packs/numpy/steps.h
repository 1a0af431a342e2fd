#pragma once

#include "control/step_rules.h"

namespace pyext::numpy {

control::StepRules step_rules();

}  // namespace pyext::numpy
