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

  // `thread_pointer` is null if the thread's registers are not all known.
  void add(int tid, Address thread_pointer);

  // Nothing if it is none of the threads that were added.
  std::optional<int> match(const cpython::ThreadInfo& state);

 private:
  std::optional<int> tid_in_pthread(Address pthread);

  Process& process_;
  std::unordered_map<Address, int> by_thread_pointer_;
  std::unordered_set<int> without_thread_pointer_;
  std::optional<uint64_t> tid_offset_;
};

}  // namespace pyext
