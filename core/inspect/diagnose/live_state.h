#pragma once

#include "inspect/stack/stack.h"

namespace pyext::diagnose {

// What only /proc and the clock can say of a live process: ProcessStacks::parent, ::time and
// ::suspension. Make one just before the stacks are read. The process may already stand in a pause
// of pyext's own.
class LiveState {
 public:
  explicit LiveState(int pid);

  // For when the stacks have been read.
  void add_to(ProcessStacks& stacks) const;

 private:
  Suspension read_suspension() const;

  int pid_;
  int parent_;
  Suspension suspension_;
  uint64_t wakings_;  // of the main thread, if a debugger seems to hold it
  double time_;
};

// The wall clock, as ProcessStacks::time has it.
double seconds_since_1970();

}  // namespace pyext::diagnose
