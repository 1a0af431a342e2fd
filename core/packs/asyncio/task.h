#pragma once

#include <vector>

#include "inspect/cpython/generators.h"
#include "inspect/stack/conventions.h"
#include "packs/asyncio/futures.h"

namespace pyext::asyncio {

inline constexpr size_t kLongestChain = 10'000;

// A task that is not done.
struct Task {
  Future future;
  SuspendedFrames stack;  // its chain of awaits
  // The state of its outermost coroutine. Nothing if that has no frame, as with Cython.
  std::optional<cpython::Generator::State> state;
  // Something other than the tasks in `stack.awaited.others` can end its wait.
  bool has_other_way_out = true;
  bool is_inferred = false;    // those tasks follow from their `async with` blocks
  bool cancels_later = false;  // it is in a wait_for() that will cancel what it awaits
};

// Follows the task's coroutine to what that awaits, and so on. A ReadError cuts the chain short.
void read_await_chain(cpython::Types& types, cpython::FrameReader& frames, Task& task);

}  // namespace pyext::asyncio
