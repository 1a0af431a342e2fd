#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "inspect/cpython/python.h"
#include "inspect/tensor/view.h"

namespace pyext {

// Where a Value is in the target. A tensor's slice or gradient is no Python object, and neither is
// a C++ list of tensors. In such a list, a null handle is an empty optional.
using ValueContent = std::variant<cpython::Object, tensor::View, std::vector<ArrayHandle>>;

inline constexpr std::string_view kEmptyOptionalText = "nullopt";

}  // namespace pyext
