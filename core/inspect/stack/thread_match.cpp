#include "inspect/stack/thread_match.h"

namespace pyext {

void ThreadMatcher::add(int tid, const Registers& registers) {
  if (const Address pointer = registers.thread_pointer().value_or(Address())) {
    by_thread_pointer_[pointer] = tid;
  } else {
    by_own_id_[process_.target().own_thread_id(tid)] = tid;
  }
}

// The pthread_t comes first, as it is right in another pid namespace and after a fork too. The
// thread pointer points to the start or the end of that structure, which no C library makes larger
// than this.
std::optional<int> ThreadMatcher::match(const cpython::ThreadInfo& state) {
  constexpr int64_t kLargestPthread = 4096;
  const bool at_start = process_.architecture().abi().thread_pointer_is_pthread;
  if (const auto found = by_thread_pointer_.lower_bound(state.pthread);
      found != by_thread_pointer_.end() &&
      found->first <= state.pthread + (at_start ? 0 : kLargestPthread))
    return found->second;
  if (by_own_id_.empty()) return std::nullopt;
  const auto found =
      by_own_id_.find(process_.c_runtime().thread_id(state.pthread).value_or(state.tid));
  return found == by_own_id_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace pyext
