#pragma once

#include <deque>
#include <string>
#include <vector>

#include "inspect/stack/stack.h"
#include "packs/cuda/handles.h"

namespace pyext::cuda {

struct RecordedLaunch {
  uint64_t number = 0;
  Kernels kernels;
  Launch launch;
  ThreadStack host;

  // One line, with no end.
  std::string summary() const;
  // "train.py:12", in the user's own code if the stack has any. Empty if it has no Python frame.
  std::string python_line() const;
};

// The recorded launches that can have started the kernel in focus: those with its whole name, its
// grid and its block, and those of graphs that hold it. The latest comes first. Of those that have
// the same Python frames, only the latest is listed.
std::vector<const RecordedLaunch*> launches_that_fit(const std::deque<RecordedLaunch>& launches,
                                                     const DeviceFocus& focus, Process& process);

}  // namespace pyext::cuda
