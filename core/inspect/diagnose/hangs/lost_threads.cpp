#include "inspect/diagnose/hangs/lost_threads.h"

#include <algorithm>

#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/hangs/threads.h"
#include "inspect/diagnose/hangs/wait_text.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

bool is_thread_of(const ThreadStack& thread, std::string_view library) {
  return is_started_by_native_code(thread) && has_frame_in(thread, library);
}

bool is_in_call(const ThreadStack& thread, std::string_view part_of_name) {
  return std::ranges::any_of(c_library_frames(thread.frames), [&](const Frame& frame) {
    return contains(frame.site->function, part_of_name);
  });
}

// A library wakes from time to time, even if nothing will ever happen. So a time limit counts too.
bool waits_for_event(const ThreadStack& thread) {
  if (thread.wait) return thread.wait->releaser != Wait::Releaser::kOwners;
  return thread.gil != GilUse::kWaits &&
         (is_in_call(thread, "epoll_") || is_in_call(thread, "timedwait") ||
          is_in_call(thread, "clockwait"));
}

// An idle event loop polls too. It needs no other thread, unless the library leaves some of its
// polling to threads of its own.
bool polls_by_itself(const ThreadStack& thread, const ProcessStacks& parent,
                     std::string_view library) {
  return is_in_call(thread, "epoll_") &&
         std::ranges::none_of(parent.threads, [&](const ThreadStack& other) {
           return is_thread_of(other, library) && is_in_call(other, "epoll_");
         });
}

}  // namespace

void explain_lost_threads(const ProcessStacks& parent, ProcessStacks& child) {
  for (const ThreadStack& thread : child.threads) {
    const Frame* caller = waits_for_event(thread) ? library_frame(thread) : nullptr;
    if (!caller || is_started_by_native_code(thread)) continue;
    const std::string& library = caller->site->module;
    const auto lost = static_cast<size_t>(std::ranges::count_if(
        parent.threads, [&](const ThreadStack& other) { return is_thread_of(other, library); }));
    const bool may_have_own = std::ranges::any_of(child.threads, [&](const ThreadStack& other) {
      return &other != &thread && may_work_for(other, library);
    });
    if (lost == 0 || may_have_own || polls_by_itself(thread, parent, library)) continue;
    const std::string fact =
        fmt::format("Its parent, process {}, has {} of {}, and this forked process has none.",
                    parent.pid, count_of(lost, "thread"), base_name(library));
    const auto deadlock = std::ranges::find(child.findings, kDeadlock, &Finding::kind);
    if (deadlock != child.findings.end()) {
      deadlock->evidence.push_back(fact);
    } else {
      WaitSentences sentences;
      sentences.add(thread_text(thread), thread,
                    thread.wait ? awaited_text(child, thread)
                                : fmt::format("an event in {}", base_name(library)));
      child.findings.push_back(
          {.kind = std::string(kDeadlock),
           .cause = fmt::format(
               "A deadlock: this forked process waits for threads of {} that only its parent has.",
               base_name(library)),
           .tids = {thread.tid},
           .facts = {{"pattern", "lost_owner"}},
           .evidence = {sentences.lines()[0], fact},
           .remedy = std::string(kForkRemedy),
           .is_guess = true});
    }
    return;
  }
}

}  // namespace pyext::diagnose
