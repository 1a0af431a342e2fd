#pragma once

#include "frontends/dap/protocol.h"
#include "inspect/tensor/view.h"

namespace pyext::dap {

// The body of the response to pyext/viewTensor: a picture, statistics and a histogram. What is
// missing is explained in its "note".
Json tensor_view_body(Memory& memory, const std::string& name, const tensor::View& view);

}  // namespace pyext::dap
