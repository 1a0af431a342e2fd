#pragma once

#include "inspect/cpython/python.h"
#include "inspect/stack/array_handle.h"

namespace pyext {

class Values;

// A ValueReader also derives from this if its native arrays can have Python objects of their own.
class ArrayObjects {
 public:
  virtual ~ArrayObjects() = default;

  // Null if the array has none, or is another pack's.
  virtual cpython::Object object_of(ArrayHandle array) = 0;
};

// Asks each pack.
cpython::Object object_of_array(Values& values, ArrayHandle array);

}  // namespace pyext
