#pragma once

#include "inspect/symbols/libraries.h"
#include "inspect/target/memory.h"
#include "inspect/target/target.h"

namespace pyext {

// A target with the two views of it that every decoder needs. Valid for one stop.
class Process {
 public:
  Process(Target& target, BinaryCache& cache)
      : target_(target), memory_(target), libraries_(target, cache) {}

  Target& target() { return target_; }
  Memory& memory() { return memory_; }
  Libraries& libraries() { return libraries_; }

 private:
  Target& target_;
  Memory memory_;
  Libraries libraries_;
};

}  // namespace pyext
