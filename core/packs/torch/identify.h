#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "inspect/cpython/python.h"
#include "inspect/symbols/process.h"
#include "packs/torch/layout.h"

namespace pyext::torch {

// libc10, which every program that uses torch has loaded; null if this one has not.
Library* find_c10(Process& process);

// The layout of the torch that is loaded. `python` may be null. Throws an Error that says why there
// is none.
Layout find_layout(Process& process, const cpython::Python* python);

// From the text of torch/version.py.
std::optional<std::string> version_in_module(std::string_view source);

// Whether libc10 was built with libstdc++'s newer std::string.
bool uses_cxx11_abi(const Binary& c10);

}  // namespace pyext::torch
