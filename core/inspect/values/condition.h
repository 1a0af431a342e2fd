#pragma once

// The language of conditions on tensors, which pyext evaluates without running code in the target:
//
//   x.shape == (2, 3) or x.ndim > 2 and x.size(-1) % 8 != 0 and x.dtype == "float16"
//
// It has Python's whole numbers, strings, tuples of numbers, + - * // %, comparisons, and `and`,
// `or` and `not`, which may also be spelt as in C. All else is an operand, which the caller reads.

#include <functional>
#include <string>
#include <string_view>

#include "inspect/tensor/properties.h"

namespace pyext {

using ReadOperand = std::function<tensor::Property(const std::string& operand)>;
// Reads only the operands that decide the result. Throws an Error.
using Condition = std::function<tensor::Property(const ReadOperand&)>;

// Throws an Error that says where the text is wrong.
Condition parse_condition(std::string_view text);

}  // namespace pyext
