#pragma once

#include "control/step_rules.h"

namespace pyext::nanobind {

control::StepRules step_rules();

}  // namespace pyext::nanobind
