#pragma once

#include <memory>

#include "inspect/heap/holdings.h"
#include "inspect/values/values.h"
#include "packs/torch/autograd/reader.h"

namespace pyext::torch {

// Tells py-memory what tensors, storages and autograd's nodes own and refer to.
std::unique_ptr<heap::HoldingsReader> read_holdings(Values& values, Tensors& tensors,
                                                    autograd::Reader& graph);

}  // namespace pyext::torch
