#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "frontends/commands/inspect.h"

namespace pyext {

// Which processes `pyext dump` reads.
struct DumpRequest {
  std::vector<int> pids;
  bool children = false;  // also the processes below those
  bool all = false;       // all Python processes of this user
  bool pauses = true;
};

// Reports on the processes, and gives `warn` the reason for each that may run Python and could not
// be read. Returns false if the report lacks a process that it should have.
bool dump_processes(const DumpRequest& request, Inspector& inspector,
                    const std::function<void(std::string_view)>& warn);

}  // namespace pyext
