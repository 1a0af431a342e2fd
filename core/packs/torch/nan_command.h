#pragma once

#include "packs/command.h"

// break-on-nan. torch_agent/nans.py finds the NaN, in the target.
namespace pyext::torch {

Command break_on_nan_command();

}  // namespace pyext::torch
