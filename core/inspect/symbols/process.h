#pragma once

#include <memory>

#include "inspect/symbols/libraries.h"
#include "inspect/target/target.h"
#include "platform/memory/memory.h"
#include "platform/runtime/c_runtime.h"

namespace pyext {

// A target, with the views of it that every decoder needs: its memory, its libraries and its
// platform.
class Process {
 public:
  Process(Target& target, BinaryCache& cache)
      : target_(target), memory_(target), libraries_(target, cache) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  Target& target() { return target_; }
  Memory& memory() { return memory_; }
  Libraries& libraries() { return libraries_; }
  const Architecture& architecture() { return target_.architecture(); }
  CRuntime& c_runtime();

 private:
  Target& target_;
  Memory memory_;
  Libraries libraries_;
  std::unique_ptr<CRuntime> c_runtime_;
};

}  // namespace pyext
