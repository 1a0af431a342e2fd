#pragma once

#include <optional>
#include <span>
#include <string>

#include "packs/torch/distributed/calls.h"
#include "packs/torch/distributed/operations.h"

namespace pyext::torch::distributed {

// What JobRole says of the operation that a rank waits in.
struct AwaitedOperation {
  std::string name;
  std::optional<uint64_t> sequence;
  std::string group;
};

struct WaitSearch {
  Process& process;
  Objects objects;
  Tensors& tensors;
  std::span<const RankThread> threads;
  std::span<GroupOperations> groups;
  // The rank has issued more since its stacks were read, so they can only name a call.
  bool has_old_stacks = false;
};

// Marks the operations that the program waits for, and returns the first.
//
// The main thread counts, and so do those that work for it. Another thread counts only while the
// main thread is blocked in something else, since otherwise the rank may well issue more. Throws
// ReadError.
AwaitedOperation mark_awaited(const WaitSearch& search, bool waits_for_worker);

}  // namespace pyext::torch::distributed
