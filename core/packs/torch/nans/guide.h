#pragma once

#include <memory>

#include "inspect/nans/guide.h"
#include "inspect/values/values.h"
#include "packs/torch/autograd/reader.h"

namespace pyext::torch {

// Knows DTensors, nn.Modules and autograd's graph. Only for a program with Python.
std::unique_ptr<nans::Guide> make_nan_guide(Values& values, Tensors& tensors,
                                            autograd::Reader& autograd);

}  // namespace pyext::torch
