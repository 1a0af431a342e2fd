#pragma once

#include "inspect/diagnose/crashes/incident.h"

namespace pyext::diagnose {

// Python has ended a thread that asked for the GIL during shutdown, and the unwinding crashed.
bool explain_forced_exit(const Incident& incident, std::vector<Finding>& findings);

// An exit handler, a static destructor or a native thread called the C API after Python had gone.
bool explain_use_after_finalization(const Incident& incident, std::vector<Finding>& findings);

// A thread that nobody waited for was still in native code as the process was torn down. A guess.
bool explain_thread_at_shutdown(const Incident& incident, std::vector<Finding>& findings);

// Python has aborted, as a daemon thread holds the lock of a buffered file.
bool explain_busy_stream(const Incident& incident, std::vector<Finding>& findings);

}  // namespace pyext::diagnose
