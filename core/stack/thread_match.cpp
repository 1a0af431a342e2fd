#include "stack/thread_match.h"

#include <array>

namespace pyext {
namespace {

// glibc describes its thread structure to debuggers: a field is its bits, a count and an offset.
uint64_t find_tid_offset(Process& process) {
  for (Library& library : process.libraries().all()) {
    const auto symbol =
        library.is_c_runtime() ? library.find("_thread_db_pthread_tid") : std::nullopt;
    if (!symbol) continue;
    if (const auto field = process.memory().try_read<std::array<uint32_t, 3>>(*symbol)) {
      return (*field)[2];
    }
  }
  return 0;
}

}  // namespace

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
  if (!tid_offset_) tid_offset_ = find_tid_offset(process_);
  if (*tid_offset_ == 0) return std::nullopt;
  return process_.memory().try_read<int>(pthread + *tid_offset_);
}

}  // namespace pyext
