#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "target/debugger.h"
#include "values/path.h"

// The C and C++ types that pyext prints in a debugger.
namespace pyext {

// Regular expressions for their names, without typedefs, qualifiers or references, and with a
// pointer written as "T *". NativeValue::printer is a position in this list.
std::vector<std::string_view> printer_patterns();

struct Description {
  std::string summary;
  std::vector<std::pair<std::string, std::string>> children;
};

// What is wrong with the value takes the place of its summary. Nothing if pyext has nothing to say,
// as of a PyObject* in a process without Python.
std::optional<Description> describe(Values& values, const NativeValue& value);

// The tensor, the tensors or the Python object in it; nothing if it is of another type.
std::optional<Value> as_value(Values& values, const NativeValue& value);

// Whichever is at an address: a TensorImpl, a Python object, an at::Tensor or a DLTensor.
Value value_at(Values& values, Address address);

}  // namespace pyext
