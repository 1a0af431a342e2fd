#include "inspect/diagnose/hangs/threads.h"

#include <algorithm>
#include <ranges>

#include "inspect/diagnose/frames.h"
#include "inspect/stack/capture.h"

namespace pyext::diagnose {

Threads::Threads(Stop& stop, const ProcessStacks& stacks) : stop_(stop), stacks_(stacks) {
  for (const ThreadStack& thread : stacks.threads) {
    if (thread.pthread && thread.tid != 0) by_pthread_[thread.pthread] = &thread;
  }
}

const ThreadStack* Threads::with_pthread(Address pthread) const {
  const auto found = by_pthread_.find(pthread);
  return found == by_pthread_.end() ? nullptr : found->second;
}

// A thread is joined by waiting on a word of its own pthread structure.
const ThreadStack* Threads::joined_through(Address word) const {
  const auto after = by_pthread_.upper_bound(word);
  if (after == by_pthread_.begin()) return nullptr;
  const auto& [pthread, thread] = *std::prev(after);
  return stop_.process().c_runtime().is_join_futex(word, pthread) ? thread : nullptr;
}

Wait Threads::wait_for_pthread(std::string thing, Address owner) const {
  if (const ThreadStack* thread = with_pthread(owner))
    return Wait::for_owner(std::move(thing), thread->tid);
  const bool all_known = by_pthread_.size() == all().size() && all().size() < kMaxThreads;
  return {std::move(thing), Wait::Kind::kLock,
          owner && all_known ? Wait::Releaser::kNobody : Wait::Releaser::kAnyThread};
}

Wait Threads::wait_for_id(std::string thing, int owner) const {
  CRuntime& runtime = stop_.process().c_runtime();
  for (const ThreadStack& thread : all()) {
    auto id = thread.pthread ? runtime.thread_id(thread.pthread) : std::nullopt;
    if (!id && thread.tid != 0) id = stop_.process().target().own_thread_id(thread.tid);
    if (owner > 0 && id == owner) return Wait::for_owner(std::move(thing), thread.tid);
  }
  const bool is_gone = owner > 0 && all().size() < kMaxThreads;
  return {std::move(thing), Wait::Kind::kLock,
          is_gone ? Wait::Releaser::kNobody : Wait::Releaser::kAnyThread};
}

bool Threads::is_in_interpreter(const ThreadStack& thread) const {
  const std::span<const Frame> inner = inner_native_frames(thread);
  return inner.size() < thread.frames.size() &&
         std::ranges::all_of(
             inner,
             [&](const Frame& frame) {
               return frame.site->glue == kRuntimeGlue || frame.site->glue == kInterpreterGlue ||
                      stop_.process().libraries().at(frame.pc) == stop_.installation().library;
             });
}

std::span<const Frame> inner_native_frames(const ThreadStack& thread) {
  return {thread.frames.begin(), std::ranges::find_if(thread.frames, is_python)};
}

std::span<const Frame> c_library_frames(std::span<const Frame> frames) {
  return {frames.begin(), std::ranges::find_if(frames, [](const Frame& frame) {
            return frame.site->glue != kRuntimeGlue;
          })};
}

const Frame* library_frame(const ThreadStack& thread) {
  for (const Frame& frame : inner_native_frames(thread)) {
    const bool is_standard =
        is_runtime_frame(frame) || is_interpreter_frame(frame) || is_standard_template(*frame.site);
    if (!is_standard && !frame.site->module.empty()) return &frame;
  }
  return nullptr;
}

bool has_frame_in(const ThreadStack& thread, std::string_view library) {
  return std::ranges::any_of(thread.frames,
                             [&](const Frame& frame) { return frame.site->module == library; });
}

bool may_work_for(const ThreadStack& thread, std::string_view library) {
  return has_frame_in(thread, library) ||
         c_library_frames(thread.frames).size() == thread.frames.size();
}

bool is_started_by_native_code(const ThreadStack& thread) {
  const auto start =
      std::ranges::find_if(thread.frames | std::views::reverse,
                           [](const Frame& frame) { return frame.site->glue != kRuntimeGlue; });
  return start != thread.frames.rend() && !is_python(*start) &&
         start->site->glue != kInterpreterGlue && start->site->function != "main";
}

}  // namespace pyext::diagnose
