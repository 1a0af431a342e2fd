#pragma once

#include "inspect/cpython/python.h"

namespace pyext::cpython {

// Whether a native frame holds the head of one of the garbage collector's lists, as the collector's
// own frames do while it runs finalizers and frees objects. This needs no symbols.
bool holds_collector_list(const Python& python, AddressRange frame);

}  // namespace pyext::cpython
