#pragma once

#include "frontends/dap/runner.h"

namespace pyext::dap {

// Why a thread has stopped. Of several causes, the editor is told the one that comes last here.
enum class Cause : uint8_t { kPause, kStep, kBreakpoint, kEntry, kException };

// What the editor is told of a stop.
struct StopReport {
  Cause cause = Cause::kPause;
  Json event;           // the body of "stopped"
  Json exception;       // the body of the response to "exceptionInfo"; null if there is none
  std::string console;  // lines for the debug console
};

// The thread is the selected one. `otherwise` is the cause if `stopped` has none.
StopReport report_stop(const Stopped& stopped, Cause otherwise, const Breakpoints& breakpoints,
                       Services& services);

// For a core file, or a process that has just been attached to: the thread that crashed, if any.
Stopped find_crash(Context& context);

}  // namespace pyext::dap
