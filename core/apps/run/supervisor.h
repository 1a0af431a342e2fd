#pragma once

#include <optional>
#include <string>
#include <vector>

#include "apps/run/reporter.h"
#include "apps/setup/debuggers.h"

namespace pyext::run {

struct Options {
  std::vector<std::string> command;
  ReportOptions report;
  std::optional<double> timeout;  // in seconds
  std::optional<DebuggerKind> debugger;
  bool pass_signals = false;  // SIGUSR1 and SIGUSR2 go to the job, and are no requests to pyext
};

// `pyext run`. Ends this process as the command ended, or becomes the debugger. Throws an Error
// only before the command has started.
[[noreturn]] void supervise(Options options);

}  // namespace pyext::run
