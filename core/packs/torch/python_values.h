#pragma once

#include <optional>
#include <string>

#include "inspect/values/values.h"
#include "packs/torch/tensors.h"

// torch's Python objects other than plain tensors and modules. All functions throw ReadError.
namespace pyext::torch {

// The repr of a dtype, a device, a Size, a layout, a memory format or a quantization scheme.
std::optional<std::string> small_value_text(Values& values, Tensors& tensors,
                                            cpython::Object object, const cpython::Type& type);

// Nothing unless the tensor is a MaskedTensor of torch.masked.
std::optional<tensor::View> masked_view(cpython::Types& types, Tensors& tensors,
                                        cpython::Object object, const cpython::Type& type);

}  // namespace pyext::torch
