#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "inspect/cpython/interpreters.h"
#include "inspect/symbols/process.h"

namespace pyext {

// Finds the kernel's thread for a Python thread state.
class ThreadMatcher {
 public:
  explicit ThreadMatcher(Process& process) : process_(process) {}

  // `pthread` is null if the thread's registers do not give it.
  void add(int tid, Address pthread);

  // Nothing if it is none of the threads that were added.
  std::optional<int> match(const cpython::ThreadInfo& state);

 private:
  Process& process_;
  std::unordered_map<Address, int> by_pthread_;
  std::unordered_set<int> without_pthread_;
};

}  // namespace pyext
