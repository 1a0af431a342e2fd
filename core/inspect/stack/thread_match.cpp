#include "inspect/stack/thread_match.h"

#include "inspect/symbols/loader.h"

namespace pyext {

void ThreadMatcher::add(int tid, Address thread_pointer) {
  // Only on x86-64 is a pthread_t the thread pointer.
  if (thread_pointer && arch::kElfMachine == EM_X86_64) {
    by_thread_pointer_[thread_pointer] = tid;
  } else {
    without_thread_pointer_.insert(tid);
  }
}

// The thread pointer comes first, as it is right in another pid namespace and after a fork too.
std::optional<int> ThreadMatcher::match(const cpython::ThreadInfo& state) {
  if (const auto found = by_thread_pointer_.find(state.pthread);
      found != by_thread_pointer_.end()) {
    return found->second;
  }
  if (without_thread_pointer_.empty()) return std::nullopt;
  const int tid = tid_in_pthread(state.pthread).value_or(state.tid);
  if (!without_thread_pointer_.contains(tid)) return std::nullopt;
  return tid;
}

std::optional<int> ThreadMatcher::tid_in_pthread(Address pthread) {
  if (!tid_offset_) tid_offset_ = described_offset(process_, "_thread_db_pthread_tid").value_or(0);
  if (*tid_offset_ == 0) return std::nullopt;
  return process_.memory().try_read<int>(pthread + *tid_offset_);
}

}  // namespace pyext
