#pragma once

#include <string>

#include "inspect/tensor/view.h"
#include "inspect/values/native_values.h"
#include "platform/memory/memory.h"

namespace pyext::dlpack {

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

// These throw ReadError if it cannot be a DLTensor.
tensor::View to_view(Memory& memory, const DLTensor& tensor, std::string kind = "DLTensor");
tensor::View read_tensor(Memory& memory, Address address, std::string kind = "DLTensor");

// The Printer::value of a pointer to an object that has a DLTensor at this offset.
template <uint64_t kOffset>
ValueContent pointed_tensor(Values& values, Bytes bytes) {
  return read_tensor(values.memory(), leading<Address>(bytes) + kOffset);
}

}  // namespace pyext::dlpack
