#pragma once

#include "inspect/tensor/properties.h"

namespace pyext::numpy {

// The attributes and methods of an ndarray that follow from its View.
const tensor::Properties& properties();

}  // namespace pyext::numpy
