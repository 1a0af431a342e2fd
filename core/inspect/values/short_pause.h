#pragma once

// Reads the stacks of a live process with the shortest pause: copy, resume, then think.
//
// To decode stacks takes several times as long as to copy their bytes, but only the decoding tells
// which bytes are needed. So the stacks are decoded up to three times:
//
// 1. A rehearsal decodes all threads while the process runs, to learn which pages they need.
// 2. The pause copies those pages in a few system calls. Threads that have moved since the
//    rehearsal may need other pages, so these threads alone are decoded during the pause.
// 3. The process runs on, and the stacks are decoded from the copy.
//
// Only the third result is used, and all of its bytes are of one moment. The first two steps merely
// guess at pages. If they have missed one, the caller must decode the stacks during a pause.

#include <optional>

#include "inspect/target/moment_copy.h"
#include "inspect/values/program.h"

namespace pyext {

// As Stop::read_stacks for all threads. `program` must be of `target`, and begins a new stop.
// Gives nothing if the copy has failed. `program` may then know half of something, and must not be
// used again.
std::optional<ProcessStacks> read_stacks_from_copy(Program& program, MomentCopy& target,
                                                   Detail detail,
                                                   std::optional<size_t> locals_length);

}  // namespace pyext
