#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "values/values.h"

namespace pyext {

// What an expression stands for. A tensor's slice or gradient is no Python object, and neither is
// a C++ list of tensors, which is held as their TensorImpls.
using Value = std::variant<cpython::Object, tensor::View, std::vector<Address>>;

// One ".name" or "[subscript]".
struct Step {
  bool is_attribute = false;
  std::string text;
};

struct Path {
  std::string name;
  std::vector<Step> steps;
};

// From `self.layers[0].weight` or `batch["x"][:2]`. Throws an Error for any other expression.
Path parse_path(std::string_view expression);

// An object as a subscript that follow() takes: its repr if that is short and plain, else its
// address.
std::string key_text(Values& values, cpython::Object key);

// Reads as Python would, but runs no code. Throws an Error that says which step fails, and why.
Value follow(Values& values, Value value, const Path& path);

}  // namespace pyext
