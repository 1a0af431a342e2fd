#pragma once

#include <optional>
#include <string>

#include "inspect/values/values.h"

namespace pyext {

// The memory that an object lends to native code.
struct Buffer {
  cpython::Object object;
  AddressRange range;       // from the lowest element to the end of the highest
  std::string description;  // "bytearray, 4,096 bytes"
  bool is_array = false;    // or tensor, whose library has an allocator of its own
  bool is_immutable = false;
  std::string device;     // empty if the memory is the host's
  bool is_slice = false;  // so what lies around it is other elements
};

// Of an array, a tensor, bytes, an mmap and the like. Nothing for other objects, or if the buffer
// is empty or closed. Throws ReadError.
std::optional<Buffer> buffer_of(Values& values, cpython::Object object);

}  // namespace pyext
