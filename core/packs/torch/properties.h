#pragma once

#include "inspect/tensor/properties.h"

namespace pyext::torch {

// The attributes and methods of a torch.Tensor that follow from its View.
const tensor::Properties& properties();

}  // namespace pyext::torch
