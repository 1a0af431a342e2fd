#pragma once

#include "control/step_rules.h"

namespace pyext::pybind11 {

control::StepRules step_rules();

}  // namespace pyext::pybind11
