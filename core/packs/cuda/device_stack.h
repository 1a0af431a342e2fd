#pragma once

#include <vector>

#include "packs/pack.h"

// Joins a GPU's thread to the host's thread that launched its kernel.
namespace pyext::cuda {

// Its innermost frame stands at the instruction that faulted, if that is in the same function.
DeviceStack device_stack_of(const DeviceFocus& focus);

// The user's own innermost Python frame of a thread, or of the thread that it works for. Null if
// there is none.
const Frame* python_line_of(const ThreadStack& thread);

// A dump records the thread that launched a kernel, but cuda-gdb does not show it. So the host's
// stacks must tell.
struct LaunchingThreads {
  std::vector<int> tids;  // it is one of these; the likeliest comes first
  bool wait_in_launch = false;
  // They were running and could not be stopped, so only their Python frames are known. A thread
  // that waits for a kernel spins.
  bool are_unseen = false;
};
// `blocking` says that a launch returns only once its kernel has ended.
LaunchingThreads find_launching_threads(const ProcessStacks& stacks, bool blocking);

// If a GPU's thread is in focus, puts it first, above the host's frames of its launch.
void add_device_stack(Context& context, ProcessStacks& stacks, const ReadThread& read_thread);

}  // namespace pyext::cuda
