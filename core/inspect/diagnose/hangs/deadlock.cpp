#include "inspect/diagnose/hangs/deadlock.h"

#include <algorithm>
#include <map>

#include "inspect/diagnose/hangs/knot_text.h"
#include "inspect/diagnose/hangs/threads.h"
#include "inspect/diagnose/hangs/wait_graph.h"
#include "inspect/diagnose/hangs/wait_text.h"
#include "inspect/diagnose/hangs/waits.h"
#include "inspect/stack/capture.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

struct Verdict {
  std::vector<Finding> findings;
  std::vector<std::string> notes;
};

std::vector<Knot> find_knots(const ProcessStacks& stacks) {
  WaitGraph graph;
  std::map<int, const ThreadStack*> by_tid;
  std::vector<int> tids;
  for (const ThreadStack& thread : stacks.threads) {
    // A thread state with no thread, as after a fork, runs nothing.
    if (thread.tid == 0) continue;
    by_tid[thread.tid] = &thread;
    tids.push_back(thread.tid);
    if (!thread.wait || thread.wait->releaser == Wait::Releaser::kAnyProcess) continue;
    const bool for_anyone = thread.wait->releaser == Wait::Releaser::kAnyThread;
    graph.add_wait(thread.tid, for_anyone ? std::vector{WaitGraph::any_thread_of(stacks.pid)}
                                          : thread.wait->owners);
  }
  if (tids.size() < kMaxThreads) graph.add_process(stacks.pid, std::move(tids));
  std::vector<Knot> knots;
  for (const std::vector<int>& members : graph.knots()) {
    Knot& knot = knots.emplace_back();
    for (const int tid : members) knot.push_back(by_tid.at(tid));
  }
  return knots;
}

// A program may be meant to sleep until a signal's handler wakes it. No handler of Python can run
// while the GIL is stuck.
Wait::Signal waking_by_signal(const Knot& knot) {
  Wait::Signal most = Wait::Signal::kCannotEndIt;
  for (const ThreadStack* thread : knot) {
    if (thread->wait->is(Wait::Kind::kGil)) return Wait::Signal::kCannotEndIt;
    most = std::max(most, thread->wait->signal);
  }
  return most;
}

// The holder of the GIL waits in a library, and so do all other threads of that library, one of
// them for the GIL. Only a thread from elsewhere could still call into the library and end the
// wait.
std::optional<Knot> knot_in_library(const ProcessStacks& stacks, const ThreadStack& holder) {
  Knot knot{&holder};
  bool needs_gil = false;
  for (const ThreadStack& thread : stacks.threads) {
    if (&thread == &holder || !has_frame_in(thread, holder.wait->library)) continue;
    if (!thread.wait) return std::nullopt;
    needs_gil = needs_gil || (thread.gil == GilUse::kWaits && is_started_by_native_code(thread));
    knot.push_back(&thread);
  }
  return needs_gil ? std::optional(knot) : std::nullopt;
}

void add_suspicions(const ProcessStacks& stacks, const ProcessInfo& info, Verdict& verdict) {
  const ThreadStack* holder = gil_holder(stacks);
  const auto waiters =
      static_cast<size_t>(std::ranges::count(stacks.threads, GilUse::kWaits, &ThreadStack::gil));
  if (holder && holder->wait && !holder->wait->library.empty() && waiters > 0) {
    const bool has_no_owner = holder->wait->releaser == Wait::Releaser::kAnyThread;
    if (const auto knot = has_no_owner ? knot_in_library(stacks, *holder) : std::nullopt) {
      verdict.findings.push_back(describe_knot(stacks, *knot, info.is_forked));
      verdict.findings.back().is_guess = true;
      return;
    }
    verdict.notes.push_back(fmt::format(
        "The GIL is held by {}, which waits for {}. Until then, {} cannot run.",
        thread_text(*holder), awaited_text(stacks, *holder), count_of(waiters, "other thread")));
  }
  for (const ThreadStack& thread : stacks.threads) {
    const bool wants_lock = thread.wait && !thread.wait->is(Wait::Kind::kEvent) &&
                            thread.gil != GilUse::kWaits && !thread.wait->is(Wait::Kind::kJoin);
    if (const std::string within = wants_lock ? interruption(thread) : ""; !within.empty()) {
      verdict.notes.push_back(fmt::format(
          "Inside {}, {} waits for {}. If it took that lock earlier, it will wait for ever.",
          within, thread_text(thread), awaited_text(stacks, thread)));
    }
  }
}

Verdict judge(Stop& stop, ProcessStacks& stacks) {
  Verdict verdict;
  read_waits(stop, stacks, verdict.notes);
  if (std::ranges::none_of(stacks.threads,
                           [](const ThreadStack& each) { return each.wait != nullptr; }))
    return verdict;
  const ProcessInfo info = stop.process().target().info();
  for (const Knot& knot : find_knots(stacks)) {
    const Wait::Signal signal = waking_by_signal(knot);
    if (signal != Wait::Signal::kCannotEndIt && (stacks.death || stacks.crash)) continue;
    Finding finding = describe_knot(stacks, knot, info.is_forked);
    if (signal == Wait::Signal::kCanEndIt) {
      verdict.notes.push_back(
          "Every thread waits with no time limit. Only a signal, which the program handles, can "
          "wake one. If it is not meant to be idle, this is a deadlock. " +
          finding.evidence.front());
      continue;
    }
    if (signal == Wait::Signal::kMightEndIt) {
      finding.is_guess = true;
      finding.evidence.emplace_back("A signal handler might still wake one.");
    }
    verdict.findings.push_back(std::move(finding));
  }
  if (verdict.findings.empty()) add_suspicions(stacks, info, verdict);
  return verdict;
}

// How often the threads have been woken, apart from those that look for the GIL again and again.
uint64_t count_wakings(Target& target, const ProcessStacks& stacks, const std::vector<int>& tids) {
  uint64_t sum = 0;
  for (const ThreadStack& thread : stacks.threads) {
    if (thread.wait && !thread.wait->is(Wait::Kind::kGil) &&
        std::ranges::count(tids, thread.tid) > 0)
      sum += target.wakings(thread.tid);
  }
  return sum;
}

// A live process has run since its stacks were read, and locks may have changed hands. The pause
// stays short for all that have no deadlock if only a suspicion is checked within one. A process
// that cannot be paused must have slept through the second look.
std::vector<Finding> confirm(Stop& stop, const ProcessStacks& first,
                             const std::vector<Finding>& suspected) {
  Target& target = stop.process().target();
  std::map<std::vector<int>, uint64_t> wakings;
  for (const Finding& each : suspected)
    wakings[each.tids] = count_wakings(target, first, each.tids);
  std::vector<Finding> found;
  target.while_stopped([&] {
    ProcessStacks second = stop.read_stacks({.suspended = Suspended::kNone});
    found = judge(stop, second).findings;
    std::erase_if(found, [&](const Finding& each) {
      const auto before = wakings.find(each.tids);
      return before == wakings.end() ||
             (!target.stands_still() && before->second != count_wakings(target, first, each.tids));
    });
  });
  return found;
}

}  // namespace

void add_deadlocks(Stop& stop, ProcessStacks& stacks, std::vector<std::string>& notes) {
  Verdict verdict = judge(stop, stacks);
  if (!verdict.findings.empty() && !stop.process().target().stands_still())
    verdict.findings = confirm(stop, stacks, verdict.findings);
  std::ranges::move(verdict.findings, std::back_inserter(stacks.findings));
  std::ranges::move(verdict.notes, std::back_inserter(notes));
}

}  // namespace pyext::diagnose
