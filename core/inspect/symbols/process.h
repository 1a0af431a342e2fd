#pragma once

#include <map>
#include <memory>
#include <string>
#include <typeindex>

#include "inspect/symbols/libraries.h"
#include "inspect/target/target.h"
#include "platform/memory/memory.h"
#include "platform/runtime/c_runtime.h"

namespace pyext {

// A target, with the views of it that every decoder needs: its memory, its libraries and its
// platform. It is the native half of a Program (inspect/values/program.h), and lasts as long.
class Process {
 public:
  Process(Target& target, BinaryCache& cache)
      : target_(&target),
        identity_(target.identity()),
        memory_(target),
        libraries_(target, cache) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  Target& target() { return *target_; }
  Memory& memory() { return memory_; }
  Libraries& libraries() { return libraries_; }
  const Architecture& architecture() { return target_->architecture(); }
  CRuntime& c_runtime();

  // The one T of this process, made at first use. It is kept from stop to stop until a library is
  // unloaded. So it may hold what follows from the libraries alone, and pointers to those that
  // have a binary().
  template <class T>
  T& lasting() {
    std::shared_ptr<void>& kept = lasting_[typeid(T)];
    if (!kept) kept = std::make_shared<T>();
    return *static_cast<T*>(kept.get());
  }

  // The process has run, and `target` shows it as it is now. If this throws, call it again before
  // any other method.
  void advance(Target& target);

 private:
  Target* target_;
  std::string identity_;
  Memory memory_;
  Libraries libraries_;
  std::unique_ptr<CRuntime> c_runtime_;
  std::map<std::type_index, std::shared_ptr<void>> lasting_;
};

}  // namespace pyext
