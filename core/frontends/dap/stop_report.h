#pragma once

#include "frontends/dap/runner.h"

namespace pyext::dap {

// What the editor is told of a stop.
struct StopReport {
  Json event;           // the body of "stopped"
  Json exception;       // the body of the response to "exceptionInfo"; null if there is none
  std::string console;  // lines for the debug console
};

// The thread is the selected one. `otherwise` is the protocol's reason if `stopped` has none.
StopReport report_stop(const Stopped& stopped, std::string_view otherwise,
                       const Breakpoints& breakpoints, Parts& parts);

// For a core file, or a process that has just been attached to: the thread that crashed, if any.
Stopped find_crash(Context& context);

}  // namespace pyext::dap
