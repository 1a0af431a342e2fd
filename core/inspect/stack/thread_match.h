#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "inspect/cpython/interpreters.h"
#include "inspect/symbols/process.h"

namespace pyext {

// Finds the kernel's thread for a Python thread state.
class ThreadMatcher {
 public:
  explicit ThreadMatcher(Process& process) : process_(process) {}

  // `registers` may know nothing.
  void add(int tid, const Registers& registers);

  // Nothing if it is none of the threads that were added.
  std::optional<int> match(const cpython::ThreadInfo& state);

 private:
  Process& process_;
  std::map<Address, int> by_thread_pointer_;
  // The threads whose registers have no thread pointer, by the ids that the target knows them by.
  std::unordered_map<int, int> by_own_id_;
};

}  // namespace pyext
