#include "inspect/stack/thread_match.h"

namespace pyext {

void ThreadMatcher::add(int tid, Address pthread) {
  if (pthread) {
    by_pthread_[pthread] = tid;
  } else {
    without_pthread_.insert(tid);
  }
}

// The pthread_t comes first, as it is right in another pid namespace and after a fork too.
std::optional<int> ThreadMatcher::match(const cpython::ThreadInfo& state) {
  if (const auto found = by_pthread_.find(state.pthread); found != by_pthread_.end())
    return found->second;
  if (without_pthread_.empty()) return std::nullopt;
  const int tid = process_.c_runtime().thread_id(state.pthread).value_or(state.tid);
  if (!without_pthread_.contains(tid)) return std::nullopt;
  return tid;
}

}  // namespace pyext
