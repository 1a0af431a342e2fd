#pragma once

#include <string>
#include <string_view>

#include "inspect/tensor/view.h"

// For the packs whose arrays can be on a GPU.
namespace pyext::cuda {

// From the name of an array's device, such as "cuda:0".
inline bool is_gpu_memory(std::string_view device) {
  return device.starts_with("cuda") && !device.starts_with("cuda_host");
}

// Why the memory of a view that is not on the CPU cannot be read; empty if it can.
inline std::string why_out_of_reach(Memory& memory, const tensor::View& view) {
  if (!view.on_gpu) return "they are in device memory";
  return memory.has_device()
             ? ""
             : "they are in device memory, which takes cuda-gdb with a GPU or its dump";
}

}  // namespace pyext::cuda
