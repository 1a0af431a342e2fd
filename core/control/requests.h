#pragma once

#include <memory>
#include <set>
#include <vector>

#include "control/breakpoint_table.h"
#include "control/children.h"
#include "control/load_watches.h"
#include "control/watches.h"

namespace pyext::control {

// What the user has asked for. The Controllers of all processes in one debugger share it.
struct Requests {
  std::shared_ptr<BreakpointTable> breakpoints = std::make_shared<BreakpointTable>();
  LoadWatches load_watches;
  // One of each kind that holds in every process, for each Controller to make its own from.
  std::vector<std::unique_ptr<Watches>> watches;
  bool defers_symbols = false;
  bool follows_all_children = false;  // also those that start while there is no breakpoint
  bool steps_into_libraries = false;  // so a step passes through no Python code that has a file
  Births births;
  std::set<int> bound_in_children;  // the debugger's breakpoints that were, in this run
  // Grows with each change. A process whose Controller has not seen the latest needs kRequests.
  uint64_t revision = 0;
};

}  // namespace pyext::control
