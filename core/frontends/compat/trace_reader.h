#pragma once

#include "frontends/compat/trace.h"
#include "inspect/symbols/process.h"

namespace pyext::compat {

struct TraceRequest {
  bool native = false;
  int verbosity = 0;  // how often --locals was given
};

// Leaves the short paths and the threads' activity to the caller. Throws an Error if the process
// has no Python that pyext can read.
ProcessTrace read_trace(Process& process, const TraceRequest& request);

}  // namespace pyext::compat
