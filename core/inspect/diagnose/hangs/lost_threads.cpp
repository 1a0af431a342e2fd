#include "inspect/diagnose/hangs/lost_threads.h"

#include <algorithm>

#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/hangs/threads.h"
#include "inspect/diagnose/hangs/wait_text.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

size_t count_threads_of(const ProcessStacks& process, std::string_view library) {
  return static_cast<size_t>(std::ranges::count_if(process.threads, [&](const ThreadStack& thread) {
    return is_started_by_native_code(thread) && has_frame_in(thread, library);
  }));
}

// An event loop wakes from time to time, even if nothing will ever happen. So a time limit counts
// too.
bool waits_for_event(const ThreadStack& thread) {
  if (thread.wait) return thread.wait->releaser != Wait::Releaser::kOwners;
  return thread.gil != GilUse::kWaits &&
         std::ranges::any_of(c_library_frames(thread.frames), [](const Frame& frame) {
           const std::string& name = frame.site->function;
           return contains(name, "epoll_") || name.ends_with("timedwait") ||
                  name.ends_with("clockwait");
         });
}

}  // namespace

void explain_lost_threads(const ProcessStacks& parent, ProcessStacks& child) {
  for (const ThreadStack& thread : child.threads) {
    const Frame* caller = waits_for_event(thread) ? library_frame(thread) : nullptr;
    if (!caller || is_started_by_native_code(thread)) continue;
    const std::string& library = caller->site->module;
    const size_t lost = count_threads_of(parent, library);
    const bool may_have_own = std::ranges::any_of(child.threads, [&](const ThreadStack& other) {
      return &other != &thread && may_work_for(other, library);
    });
    if (lost == 0 || may_have_own) continue;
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
