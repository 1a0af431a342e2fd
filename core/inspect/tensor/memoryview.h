#pragma once

#include "inspect/cpython/python.h"
#include "inspect/tensor/view.h"

namespace pyext::tensor {

// Throws ReadError if the memoryview is damaged.
View from_memoryview(const cpython::Python& python, cpython::Object object);

// Fills in a view whose dtype is set, from two arrays of int64 as Python's buffers have them.
void read_dimensions(Memory& memory, View& view, int32_t rank, Address shape, Address strides);

}  // namespace pyext::tensor
