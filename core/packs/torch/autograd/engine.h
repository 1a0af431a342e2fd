#pragma once

#include "inspect/stack/capture.h"
#include "packs/torch/autograd/reader.h"

namespace pyext::autograd {

// From a capture of all threads, since which the target has not run. Throws an Error if torch's
// layout or library is missing.
State read_state(Process& process, Reader& reader, const Capture& capture);

}  // namespace pyext::autograd
