#pragma once

#include "inspect/stack/capture.h"

namespace pyext {

// faulthandler, the workers of data loaders and others catch a fault, and then raise a signal that
// has no address. This is the fault, from the frame that the kernel made for the handler; or else
// `crash` as it is.
Crash first_fault(Memory& memory, const Capture& capture, const Crash& crash);

}  // namespace pyext
