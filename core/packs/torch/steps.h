#pragma once

#include "control/step_rules.h"

namespace pyext::torch {

control::StepRules step_rules();

}  // namespace pyext::torch
