#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "apps/run/reporter.h"

// The watcher that pyext_debug.enable() starts. It reports as `pyext run` does, but on a process
// that runs already. It is no child of that process, and has a session of its own.
//
// Its standard input is a socket for the handshake with python/pyext_debug/_watcher.py:
//
//     watcher: "pid 4183"      The process names that pid to Yama as its tracer.
//     process: one byte
//     watcher: "ok", or "refused WHY" if it may not trace the process
//
// In place of either message it sends "error WHY" if it cannot go on. Afterwards each process that
// it traces can make these requests on the WatcherSocket:
//
//     join                        Keep watching while I live, even if the first process ends.
//     leave                       Let go of me. From the first process, this ends the watcher.
//     begin NAME [MILLISECONDS]   I am running this. Report my stacks if it takes longer.
//     end                         I have finished it.
//     dump PID [--locals] [--children]
namespace pyext::run {

struct WatchOptions {
  int pid = 0;
  ReportOptions report;
  std::optional<double> timeout;  // in seconds
  // Makes the JSON of `pyext dump` for processes that the calling thread traces.
  std::function<std::string(const std::vector<int>& pids, bool locals, bool as_job)> dump;
};

// Forks the watcher, and returns.
void start_watcher(const WatchOptions& options);

}  // namespace pyext::run
