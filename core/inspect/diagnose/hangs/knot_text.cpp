#include "inspect/diagnose/hangs/knot_text.h"

#include <algorithm>

#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/hangs/wait_text.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

constexpr std::string_view kInterruptionRemedy =
    "Such code can run at any point, so it must take no lock. Let it put the work into a "
    "queue.SimpleQueue, which is safe there.";

class KnotWriter {
 public:
  KnotWriter(const ProcessStacks& stacks, const Knot& knot, bool is_forked)
      : stacks_(stacks), knot_(knot), is_forked_(is_forked) {
    for (const ThreadStack* thread : knot) finding_.tids.push_back(thread->tid);
    // The threads that say most come first.
    std::ranges::stable_sort(knot_, {}, [&](const ThreadStack* thread) {
      return std::tuple(thread->gil != GilUse::kHolds, interruption(*thread).empty(),
                        thread->wait->is(Wait::Kind::kEvent) || thread->wait->is(Wait::Kind::kJoin),
                        !innermost_python(*thread), thread->tid != stacks.pid);
    });
  }

  Finding write() {
    const ThreadStack& first = *knot_.front();
    WaitSentences sentences;
    for (const ThreadStack* thread : knot_)
      sentences.add(thread_text(*thread), *thread, awaited_text(stacks_, *thread));
    finding_.evidence = sentences.lines();
    if (first.wait->releaser == Wait::Releaser::kNobody) {
      lost_owner(first);
    } else if (waits_for_any_thread(knot_)) {
      whole_process(first);
    } else {
      cycle(first);
    }
    return std::move(finding_);
  }

 private:
  // The first remedy that a wait knows. That of the GIL is the least particular.
  void conclude(std::string_view pattern, std::string_view cause, std::string_view general_remedy) {
    finding_.facts["pattern"] = std::string(pattern);
    finding_.cause = fmt::format("A deadlock: {}.", cause);
    std::string_view remedy;
    for (const ThreadStack* thread : knot_) {
      if (remedy.empty() && !thread->wait->is(Wait::Kind::kGil)) remedy = thread->wait->remedy;
    }
    for (const ThreadStack* thread : knot_) {
      if (remedy.empty()) remedy = thread->wait->remedy;
    }
    finding_.remedy = remedy.empty() ? general_remedy : remedy;
  }

  void lost_owner(const ThreadStack& thread) {
    const bool is_lock = !thread.wait->is(Wait::Kind::kEvent);
    conclude(
        "lost_owner",
        fmt::format("{} waits for {}", is_forked_ ? "this forked process" : thread_text(thread),
                    awaited_text(stacks_, thread)),
        "Release the lock on every path, as a `with` block or a std::lock_guard does.");
    if (!is_forked_) {
      if (is_lock) finding_.evidence.emplace_back("The owner ended without releasing it.");
      return;
    }
    finding_.evidence.push_back(
        fmt::format("A fork copies only the thread that calls it. {}",
                    is_lock ? "The owner is a thread of the parent that held the lock at the fork, "
                              "or it has ended since."
                            : "The parent had started those threads before the fork."));
    finding_.remedy = kForkRemedy;
  }

  void whole_process(const ThreadStack& first) {
    const auto needing_gil = static_cast<size_t>(std::ranges::count_if(
        knot_, [](const ThreadStack* each) { return each->wait->is(Wait::Kind::kGil); }));
    const std::string within = first.wait->is(Wait::Kind::kEvent) ? "" : interruption(first);
    if (needing_gil > 0) {
      conclude("gil",
               fmt::format(
                   "{} holds the GIL while it waits with no time limit, and {} the GIL",
                   thread_text(first),
                   count_of(needing_gil, "other thread") + (needing_gil == 1 ? " needs" : " need")),
               "");
    } else if (!within.empty()) {
      conclude("no_thread_can_run",
               fmt::format("{} is wanted inside {}, and no thread can release it",
                           first.wait->thing, within),
               kInterruptionRemedy);
    } else {
      conclude("no_thread_can_run",
               fmt::format("no thread of this {}process can run", is_forked_ ? "forked " : ""),
               remedy_for_process(*first.wait));
      if (is_forked_ && first.wait->releaser == Wait::Releaser::kAnyThread) {
        finding_.evidence.emplace_back(
            "A fork copies only the thread that calls it. A thread that would end this wait may "
            "exist only in the parent.");
      }
    }
  }

  std::string remedy_for_process(const Wait& wait) const {
    if (wait.is(Wait::Kind::kLock) && wait.releaser == Wait::Releaser::kOwners)
      return "The holder of the lock is waiting too. Release the lock before that wait.";
    const bool is_lock = wait.is(Wait::Kind::kLock);
    if (is_forked_ && !is_lock && wait.library.empty())
      return "The objects of `threading` and `queue` work only within one process. Use those of "
             "multiprocessing, or check this process's own threads.";
    if (is_forked_)
      return fmt::format(
          "{}{}", kForkRemedy,
          is_lock ? " Also check that this process has not kept the lock itself." : "");
    return is_lock ? "Look for code that took the lock and did not release it, as after an "
                     "exception, or in a generator that is suspended."
                   : "Look for a thread that should have ended such a wait, and that died of an "
                     "exception or never started.";
  }

  void cycle(const ThreadStack& first) {
    constexpr size_t kMostThingsNamed = 3;
    if (std::ranges::any_of(knot_, [](const ThreadStack* each) {
          return each->wait->is(Wait::Kind::kQueuedTask);
        })) {
      conclude("own_pool",
               "every thread of a pool waits, and the task that would end the wait is still in "
               "that pool's queue",
               "");
      return;
    }
    const std::string within = interruption(first);
    if (knot_.size() == 1) {
      const std::string awaited =
          first.wait->is(Wait::Kind::kJoin)
              ? "its own end"
              : fmt::format("{}, which it {} itself", first.wait->thing, owners_verb(*first.wait));
      conclude("cycle",
               within.empty() ? "a thread waits for " + awaited
                              : fmt::format("inside {}, a thread waits for {}", within, awaited),
               within.empty() ? "The lock is not reentrant. Release it before the inner call, or "
                                "use a reentrant one such as RLock."
                              : kInterruptionRemedy);
      return;
    }
    std::vector<std::string> things;
    for (const ThreadStack* thread : knot_) {
      const std::string& thing = thread->wait->thing;
      if (things.size() < kMostThingsNamed && std::ranges::count(things, thing) == 0)
        things.push_back(thing);
    }
    // Each thread may have the same name for another lock.
    if (things.size() == 1 && first.wait->is(Wait::Kind::kLock))
      things = {count_of(knot_.size(), "lock")};
    const bool joins = std::ranges::any_of(knot_, [](const ThreadStack* each) {
      return !each->wait->is(Wait::Kind::kLock) && !each->wait->is(Wait::Kind::kGil);
    });
    const std::string_view remedy = joins ? "Do not wait for a thread while holding what it needs."
                                          : "Take these locks in the same order in every thread.";
    conclude("cycle",
             fmt::format("{} wait for each other, through {}", count_of(knot_.size(), "thread"),
                         list_of(things)),
             within.empty() ? remedy : kInterruptionRemedy);
  }

  const ProcessStacks& stacks_;
  Knot knot_;
  bool is_forked_;
  Finding finding_{std::string(kDeadlock)};
};

}  // namespace

bool waits_for_any_thread(const Knot& knot) {
  return std::ranges::any_of(knot, [](const ThreadStack* each) {
    return each->wait->releaser == Wait::Releaser::kAnyThread;
  });
}

Finding describe_knot(const ProcessStacks& stacks, const Knot& knot, bool is_forked) {
  return KnotWriter(stacks, knot, is_forked).write();
}

}  // namespace pyext::diagnose
