#pragma once

#include <optional>
#include <string>

#include "cpython/types.h"
#include "tensor/view.h"

namespace pyext::tensor {

// The view of a NumPy array, a memoryview, a DLPack capsule or a TVM tensor; nothing for any other
// object. Throws ReadError if it is one of those, and damaged.
std::optional<View> from_python(const cpython::Python& python, cpython::Object object,
                                const cpython::Type& type);

// "np.float32(1.5)" for a NumPy number; nothing for any other object.
std::optional<std::string> numpy_scalar_text(const cpython::Python& python, cpython::Object object,
                                             const cpython::Type& type);

}  // namespace pyext::tensor
