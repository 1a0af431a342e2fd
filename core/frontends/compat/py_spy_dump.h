#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "frontends/compat/trace_reader.h"

namespace pyext::compat {

struct DumpOptions {
  TraceRequest request;
  bool json = false;
  bool full_paths = false;
  bool nonblocking = false;
  bool subprocesses = false;
};

struct DumpOutput {
  std::function<void(std::string_view)> write;
  std::function<void(std::string_view)> warn;  // gets a sentence on what the dump lacks
};

// `py-spy dump --pid`. Throws an Error if that process cannot be read. Returns false if a Python
// process below it could not be.
bool dump_live(int pid, const DumpOptions& options, const DumpOutput& output);

// `py-spy dump --core`.
void dump_core(const std::string& path, const DumpOptions& options, const DumpOutput& output);

}  // namespace pyext::compat
