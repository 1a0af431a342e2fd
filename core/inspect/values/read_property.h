#pragma once

#include <functional>
#include <optional>
#include <string>

#include "inspect/tensor/properties.h"
#include "inspect/values/values.h"

namespace pyext {

// Gives the value of a name with attributes and subscripts, or throws an Error.
using Resolve = std::function<ValueContent(const std::string& path)>;

// `len(x)`, or a fact about an array such as `x.shape[0]` or `x.data_ptr()`. No code runs. Nothing
// if the expression is neither. Throws an Error if it is one that cannot be read.
std::optional<tensor::Property> read_property(Values& values, std::string_view expression,
                                              const Resolve& resolve);

}  // namespace pyext
