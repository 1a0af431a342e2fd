#pragma once

#include <vector>

#include "inspect/stack/stack.h"
#include "inspect/symbols/binary.h"

// A rank closes its sockets when it destroys its process group, which can be long before its exit:
// `finally: destroy_process_group()` is usual. Its peers then fail at once. But the group's threads
// end first, and the tracer sees the end of each thread. These questions are asked at that moment,
// in healthy jobs too, so they read little and pause nothing.
namespace pyext::run {

struct LeavingRank {
  ProcessStacks outline;    // without threads, and with the role that its environment gives
  bool is_failing = false;  // with an exception that it is handling, or has not caught
  bool is_shutting_down = false;
};
// Throws an Error if the process cannot be read.
LeavingRank read_leaving_rank(int pid, BinaryCache& binaries);

// Makes a report of a failing rank show its exception, and where that was raised. The process must
// stand still.
void add_pending_exception(ProcessStacks& stacks, BinaryCache& binaries,
                           std::optional<size_t> locals_length);

// Whether one of these is a rank that sleeps as it would in a collective, for more than a moment.
bool any_rank_may_wait(std::vector<int> pids);

}  // namespace pyext::run
