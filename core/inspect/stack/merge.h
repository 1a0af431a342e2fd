#pragma once

#include <optional>

#include "inspect/stack/conventions.h"
#include "inspect/stack/stack.h"
#include "inspect/symbols/process.h"

namespace pyext {

// For which native frames DWARF is read. The interpreter's and the C library's is large, often
// compressed, and of little use in frames that are folded away.
enum class Detail : uint8_t { kNames, kShownFrames, kAllFrames };

inline Detail detail_for(bool all_frames_shown) {
  return all_frames_shown ? Detail::kAllFrames : Detail::kShownFrames;
}

// How much to read of the stacks that no thread runs. There can be many thousands.
enum class Suspended : uint8_t { kNone, kUsual, kWithAllVariables };

struct StackRequest {
  std::optional<int> only_thread;
  Detail detail = Detail::kShownFrames;
  // To find the crash, or the thread that this one works for, a debugger switches threads.
  // If false, suspended stacks are left out too.
  bool look_at_others = true;
  // The user's thread, which the limit on threads must not leave out.
  std::optional<int> selected_thread;
  Suspended suspended = Suspended::kUsual;
  // `only_thread` is shown at the instruction that it has just run, as after a watchpoint.
  bool at_last_instruction = false;
};

// One stack of Python and native frames for each thread. What cannot be read becomes a note.
ProcessStacks read_stacks(Process& process, const cpython::Installation& installation,
                          const Conventions& conventions, const StackRequest& request);

}  // namespace pyext
