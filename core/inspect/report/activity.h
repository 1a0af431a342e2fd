#pragma once

#include <string>

#include "inspect/stack/stack.h"

namespace pyext {

// What a process does, for a line of a job's summary. The number and the group of a collective
// stand between the two parts, as they differ between processes that have the same stack.
struct Activity {
  std::string start;  // "in all_reduce", or "crashed with SIGSEGV in step at train.py:12"
  std::string end;    // " (train.py:12)"
  bool is_collective = false;
  bool is_failure = false;  // it has crashed, died or deadlocked
};

Activity activity_of(const ProcessStacks& process);

}  // namespace pyext
