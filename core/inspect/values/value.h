#pragma once

#include <variant>
#include <vector>

#include "inspect/cpython/python.h"
#include "inspect/tensor/view.h"

namespace pyext {

// What an expression stands for. A tensor's slice or gradient is no Python object, and neither is
// a C++ list of tensors. In such a list, a null handle is an empty optional.
using Value = std::variant<cpython::Object, tensor::View, std::vector<ArrayHandle>>;

}  // namespace pyext
