#pragma once

#include <string>

#include "target/memory.h"
#include "tensor/view.h"

namespace pyext::tensor {

// The structure of that name in dlpack.h, whose layout the standard fixes.
struct DLTensor {
  Address data;
  int32_t device_type = 0;
  int32_t device_id = 0;
  int32_t rank = 0;
  uint8_t type_code = 0;
  uint8_t type_bits = 0;
  uint16_t type_lanes = 0;
  Address shape;
  Address strides;
  uint64_t byte_offset = 0;
};

// Where the DLTensor is within a DLManagedTensorVersioned, and within one of TVM's tensor objects.
inline constexpr uint64_t kVersionedTensorOffset = 32;
inline constexpr uint64_t kTvmTensorOffset = 24;

// Throws ReadError if it cannot be one.
View from_dlpack(Memory& memory, const DLTensor& tensor, std::string kind = "DLTensor");

}  // namespace pyext::tensor
