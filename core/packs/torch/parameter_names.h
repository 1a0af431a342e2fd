#pragma once

#include <string>
#include <unordered_map>

#include "inspect/values/values.h"
#include "packs/torch/modules.h"
#include "packs/torch/tensors.h"

namespace pyext::torch {

// By their TensorImpls, the names of the parameters of the modules that any thread's variables lead
// to within a few steps.
std::unordered_map<Address, std::string> find_parameter_names(Values& values, Modules& modules,
                                                              Tensors& tensors);

}  // namespace pyext::torch
