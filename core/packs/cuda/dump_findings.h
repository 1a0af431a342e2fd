#pragma once

#include <span>
#include <string>

#include "inspect/stack/stack.h"
#include "packs/cuda/dump_reader.h"

// What a dump of the GPU adds to a report.
namespace pyext::cuda {

struct DumpedProcess {
  std::string dump;  // its path
  bool launches_block = false;
  // Whether the stacks show the process as it was at the dump, and not at a later exception.
  bool is_as_dumped = true;
  std::span<const std::string> job;  // the command that would run it again
};

// Puts the finding first, and the GPU's frames above the thread that launched the kernel.
void add_dump(const DumpContent& content, const DumpedProcess& process, ProcessStacks& stacks);

// `pyext core` of a dump. Throws an Error if it cannot be read.
ProcessStacks report_on_dump(const std::string& path);

}  // namespace pyext::cuda
