#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "inspect/stack/stack.h"
#include "packs/torch/tensors.h"
#include "platform/arch/registers.h"

namespace pyext::torch {

// A tensor among a function's parameters.
struct TensorParameter {
  size_t position = 0;  // among all parameters, from 0
  size_t word = 0;      // among those passed in general registers
  bool optional = false;
};

// From a demangled signature, as far as the calling convention of its parameters is known.
std::vector<TensorParameter> tensor_parameters(std::string_view signature, const Abi& abi);

// The tensor arguments of a function whose code starts at `entry`, if the thread has run no more of
// it than a prologue. One variable says so if the registers can be read in more than one way.
std::vector<ShownVariable> tensor_arguments(Tensors& torch, std::string_view signature,
                                            Address entry, const Registers& registers);

}  // namespace pyext::torch
