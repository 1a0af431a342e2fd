#pragma once

#include <memory>

#include "inspect/heap/holdings.h"
#include "inspect/values/values.h"

namespace pyext::pyarrow {

// Tells py-memory which buffers Arrow's tables, batches and arrays hold, whatever their types.
std::unique_ptr<heap::HoldingsReader> read_holdings(Values& values);

}  // namespace pyext::pyarrow
