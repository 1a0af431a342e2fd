#pragma once

#include <string_view>

#include "inspect/stack/stack.h"

namespace pyext::torch {

// A process that only starts the ranks and waits for them has the variables of the task that it
// runs in, but is no rank.
void take_rank_from_launcher(const ProcessStacks& stacks, JobRole& role);

// Whether a thread of this name serves a process group. A group that is destroyed waits for the end
// of these threads before it closes its sockets.
bool is_group_thread(std::string_view name);
// The same by the thread's frames too, as conda-forge's builds of 2.5 and 2.8 name no thread.
bool serves_group(const ThreadStack& thread);
// Whether this is the thread that waits for them.
bool destroys_group(const ThreadStack& thread);

inline constexpr std::string_view kLibraryOfGroups = "libtorch_cpu.so";

}  // namespace pyext::torch
