#include "inspect/diagnose/deadlock.h"

#include <algorithm>
#include <map>

#include "inspect/cpython/objects.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/stack/capture.h"
#include "support/best_effort.h"

namespace pyext::diagnose {
namespace {

constexpr size_t kSearchedWords = 512;
constexpr std::string_view kImportSource = "importlib._bootstrap>";

struct Wait {
  const ThreadStack* owner = nullptr;  // null if it is gone
  std::string thing;                   // that the owner holds; empty for its end
};

class WaitFinder {
 public:
  WaitFinder(Stop& stop, const ProcessStacks& stacks)
      : stop_(stop), memory_(stop.process().memory()), stacks_(stacks) {
    for (const ThreadStack& thread : stacks.threads) {
      if (thread.pthread) by_pthread_[thread.pthread] = &thread;
      if (thread.gil == GilUse::kHolds) gil_holders_.push_back(&thread);
    }
  }

  std::optional<Wait> wait_of(const ThreadStack& thread) {
    // With several interpreters, which GIL is which is not known.
    // A waiter that is awake may hold the GIL's own mutex, for which the holder then waits a
    // moment.
    if (thread.gil == GilUse::kWaits) {
      const bool known = gil_holders_.size() == 1 && futex_wait(stop_.process(), thread, false);
      return held_by(known ? gil_holders_[0] : nullptr, "the GIL");
    }
    const auto futex = futex_wait(stop_.process(), thread, true);
    if (!futex) return std::nullopt;
    if (calls(thread, "pthread_mutex_lock")) return mutex(*futex);
    // A thread is joined by waiting on a word of its own pthread structure.
    const auto after = by_pthread_.upper_bound(futex->word);
    if (!futex->is_private && after != by_pthread_.begin() &&
        c_runtime().is_join_futex(futex->word, std::prev(after)->first)) {
      return Wait{std::prev(after)->second, ""};
    }
    const Frame* frame = innermost_python(thread);
    if (!frame || !only_interpreter_within(thread, *frame)) return std::nullopt;
    if (auto wait = by_python_frame(thread, *frame)) return wait;
    return recursive_lock(thread, *frame, futex->word);
  }

 private:
  static std::optional<Wait> held_by(const ThreadStack* owner, std::string thing) {
    return owner ? std::optional(Wait{owner, std::move(thing)}) : std::nullopt;
  }

  static bool calls(const ThreadStack& thread, std::string_view function) {
    for (const Frame& frame : thread.frames) {
      if (frame.site->glue != kRuntimeGlue) break;
      if (frame.site->function.ends_with(function)) return true;
    }
    return false;
  }

  bool only_interpreter_within(const ThreadStack& thread, const Frame& python) {
    const Library* interpreter = stop_.installation().library;
    return std::all_of(thread.frames.data(), &python, [&](const Frame& frame) {
      return frame.site->glue == kRuntimeGlue ||
             stop_.process().libraries().at(frame.pc) == interpreter;
    });
  }

  CRuntime& c_runtime() { return stop_.process().c_runtime(); }

  const ThreadStack* thread_at(Address pthread) const {
    const auto found = by_pthread_.find(pthread);
    return found == by_pthread_.end() ? nullptr : found->second;
  }

  const ThreadStack* thread_named(cpython::Object ident) {
    const cpython::Python& python = stop_.values().types().python();
    if (!ident || !cpython::has_type_flag(python, ident, python.layout.type_flag.is_int))
      return nullptr;
    return thread_at(Address(cpython::read_unsigned(python, ident).value_or(0)));
  }

  // Its owner is an id of the target's own pid namespace, which each pthread structure has too.
  std::optional<Wait> mutex(const FutexWait& futex) {
    const int owner = c_runtime().mutex_owner(futex.word).value_or(0);
    if (owner == 0) return std::nullopt;
    const std::string thing = "the mutex at " + hex(futex.word);
    for (const ThreadStack& thread : stacks_.threads) {
      const auto own_id = thread.pthread ? c_runtime().thread_id(thread.pthread) : std::nullopt;
      if (own_id.value_or(thread.tid) == owner) return Wait{&thread, thing};
    }
    const bool all_seen = stacks_.threads.size() < kMaxThreads;
    if (owner > 0 && futex.is_private && all_seen) return Wait{nullptr, thing};
    return std::nullopt;
  }

  std::optional<Wait> by_python_frame(const ThreadStack& thread, const Frame& frame) {
    if (runs(frame, "join", "/threading.py") ||
        runs(frame, "_wait_for_tstate_lock", "/threading.py")) {
      return held_by(thread_named(variable(stop_, frame, "self", "_ident")), "");
    }
    if (runs(frame, "acquire", kImportSource)) {
      return held_by(
          thread_named(variable(stop_, frame, "self", "owner")),
          "the import lock of " + text_of_object(stop_, variable(stop_, frame, "self", "name")));
    }
    if (!runs(frame, "_get_module_lock", kImportSource) &&
        !runs(frame, "_ImportLockContext.__enter__", kImportSource))
      return std::nullopt;
    // Only a finder runs for long under the one lock of all imports.
    for (const ThreadStack& other : stacks_.threads) {
      const Frame* search =
          &other == &thread ? nullptr : python_frame(other, "_find_spec", kImportSource);
      const auto finds = [](const Frame& inner) { return runs(inner, "find_spec", ""); };
      if (search && std::any_of(other.frames.data(), search, finds))
        return Wait{&other, "the import lock"};
    }
    return std::nullopt;
  }

  // An RLock starts with its lock, and its owner follows.
  std::optional<Wait> recursive_lock(const ThreadStack& thread, const Frame& frame,
                                     Address semaphore) {
    const cpython::Python& python = stop_.values().types().python();
    const uint64_t header = python.layout.object.header_size;
    const auto owned = [&](Address lock) -> std::optional<Wait> {
      const ThreadStack* owner =
          thread_at(memory_.try_read<Address>(lock + kWord).value_or(Address()));
      if (!owner ||
          !stop_.values().types().of(cpython::Object(lock - header)).derives_from("_thread.RLock"))
        return std::nullopt;
      return Wait{owner, "the RLock at " + hex(lock - header)};
    };
    // From 3.14 the thread parks on a semaphore on its stack, just after the lock's address.
    const AddressRange stack{
        thread.registers.sp(),
        frame.sp ? frame.sp : thread.registers.sp() + (kSearchedWords * kWord)};
    if (stack.contains(semaphore)) return owned(memory_.read<Address>(semaphore - kWord));

    // Before, the lock is a pointer to a semaphore, and some frame or register has the object.
    // Without a frame to end it, the range may reach past the top of the stack.
    std::vector<Address> candidates;
    for (Address at = stack.start; at < stack.end && candidates.size() < kSearchedWords;
         at = at + kWord)
      candidates.push_back(memory_.try_read<Address>(at).value_or(Address()));
    for (const int number : thread.registers.architecture().abi().callee_saved)
      candidates.push_back(thread.registers.get(number).value_or(Address()));
    for (const Address object : candidates) {
      const bool plausible = object.value() > UINT16_MAX && object.value() % (2 * kWord) == 0 &&
                             !stack.contains(object);
      if (!plausible || memory_.try_read<Address>(object + header) != semaphore) continue;
      if (auto wait = owned(object + header)) return wait;
    }
    return std::nullopt;
  }

  Stop& stop_;
  Memory& memory_;
  const ProcessStacks& stacks_;
  std::map<Address, const ThreadStack*> by_pthread_;
  std::vector<const ThreadStack*> gil_holders_;
};

using Waits = std::map<const ThreadStack*, Wait>;

bool needs_a_lock_of(const ThreadStack* thread, const ThreadStack& owner, const Waits& waits) {
  for (size_t steps = 0; steps < waits.size() && waits.contains(thread); ++steps) {
    const Wait& wait = waits.at(thread);
    if (wait.owner == &owner) return !wait.thing.empty();
    thread = wait.owner;
  }
  return false;
}

// At exit a thread joins all that are no daemons. Any of those may close a cycle.
void add_wait_at_exit(Stop& stop, const ThreadStack& exiting, Waits& waits) {
  const Frame* frame = innermost_python(exiting);
  if (!frame || !runs(*frame, "_shutdown", "/threading.py") ||
      !futex_wait(stop.process(), exiting, true)) {
    return;
  }
  for (const auto& [thread, unused] : waits) {
    const Frame* start = python_frame(*thread, "_bootstrap_inner", "/threading.py");
    if (start && needs_a_lock_of(thread, exiting, waits) &&
        bool_of(stop, variable(stop, *start, "self", "_daemonic")) == false) {
      waits.try_emplace(&exiting, Wait{thread, ""});
      return;
    }
  }
}

Finding describe_cycle(const ThreadStack* start, const Waits& waits) {
  Finding finding{"deadlock", "A deadlock:"};
  const ThreadStack* thread = start;
  do {
    const Wait& wait = waits.at(thread);
    const std::string owner =
        wait.owner == thread ? "it" : "thread " + thread_label(wait.owner->tid, wait.owner->name);
    finding.evidence.push_back(
        fmt::format("Thread {} waits for {}.", thread_label(thread->tid, thread->name),
                    wait.thing.empty() ? owner + " to end"
                                       : fmt::format("{}, which {} holds", wait.thing, owner)));
    finding.tids.push_back(thread->tid);
    thread = wait.owner;
  } while (thread != start);
  return finding;
}

}  // namespace

std::vector<Finding> find_deadlocks(Stop& stop, const ProcessStacks& stacks,
                                    std::vector<std::string>& notes) {
  constexpr std::string_view kStep = "tell what a thread waits for";
  WaitFinder finder(stop, stacks);
  Waits waits;
  std::vector<Finding> findings;
  for (const ThreadStack& thread : stacks.threads) {
    std::optional<Wait> wait;
    best_effort(kStep, notes, [&] { wait = finder.wait_of(thread); });
    if (!wait) continue;
    if (wait->owner) {
      waits[&thread] = std::move(*wait);
    } else {
      findings.push_back(
          {"deadlock",
           fmt::format(
               "A deadlock: thread {} waits for {}, whose owner is gone. It ended, or it held the "
               "mutex as this process was forked; the \"spawn\" start method avoids that.",
               thread_label(thread.tid, thread.name), wait->thing),
           {thread.tid}});
    }
  }
  for (const ThreadStack& thread : stacks.threads)
    best_effort(kStep, notes, [&] { add_wait_at_exit(stop, thread, waits); });
  std::map<const ThreadStack*, const ThreadStack*> reached_from;
  for (const auto& [start, unused] : waits) {
    const ThreadStack* thread = start;
    while (waits.contains(thread) && reached_from.try_emplace(thread, start).second)
      thread = waits.at(thread).owner;
    if (waits.contains(thread) && reached_from.at(thread) == start)
      findings.push_back(describe_cycle(thread, waits));
  }
  return findings;
}

}  // namespace pyext::diagnose
