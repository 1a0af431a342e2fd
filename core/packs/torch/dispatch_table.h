#pragma once

#include <string_view>
#include <vector>

#include "inspect/symbols/process.h"

// The dispatcher's operators, and the kernels that are registered for each.
namespace pyext::torch {

// The start of a c10::KernelFunction.
struct Kernel {
  Address functor;
  Address boxed;
  Address unboxed;
  Address symbolic;  // the unboxed one that takes SymInts

  std::strong_ordering operator<=>(const Kernel&) const = default;
};

// `name` is "aten::add.Tensor", "aten::add." for the overload with no name, or "aten::add" for all
// overloads. Each kernel comes once, whichever dispatch keys it serves. Throws ReadError.
std::vector<Kernel> kernels_of(Process& process, std::string_view name);

// "aten::add.Tensor" for "add_Tensor", the name of its struct in at::_ops. Empty if there is none.
std::string operator_of_struct(Process& process, std::string_view name);

}  // namespace pyext::torch
