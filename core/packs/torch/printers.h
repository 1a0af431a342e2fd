#pragma once

#include <vector>

#include "inspect/values/knowledge.h"

namespace pyext::torch {

// For at::Tensor and lists of them, c10's value types, and the autograd engine's objects.
std::vector<Printer> printers();
std::vector<AddressReader> address_readers();

}  // namespace pyext::torch
