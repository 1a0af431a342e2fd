#pragma once

#include <string>
#include <vector>

#include "inspect/cpython/frames.h"
#include "inspect/cpython/types.h"

// The Python code that torch.fx and torch.compile generate. These throw ReadError.
namespace pyext::torch {

// The text of an fx graph's `forward`, whose file is named "<eval_with_key>.3". Empty for others.
std::string fx_source(cpython::Types& types, std::string_view file);

// For the frame that calls one of Inductor's kernels, the model's lines that the kernel was
// compiled from. Empty for any other frame.
std::string compiled_from(cpython::Types& types, const std::vector<cpython::Frame>& frames,
                          size_t position);

}  // namespace pyext::torch
