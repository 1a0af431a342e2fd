#include "packs/asyncio/deadlocks.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "inspect/cpython/objects.h"
#include "inspect/cpython/with_blocks.h"
#include "inspect/diagnose/hangs/wait.h"
#include "inspect/diagnose/hangs/wait_graph.h"
#include "inspect/report/suspended_text.h"
#include "inspect/stack/library_path.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::asyncio {
namespace {

constexpr size_t kMostTimers = 1'000'000;
constexpr size_t kMostDeadlocks = 8;
constexpr size_t kMostTasksDescribed = 8;

// Finds out whether a timer will cancel a task. In doubt, it says that one will.
class TimeLimits {
 public:
  TimeLimits(cpython::Types& types, Futures& futures)
      : types_(types), python_(types.python()), futures_(futures) {}

  bool apply_to(const Task& task) {
    if (task.cancels_later) return true;
    if (loops_.insert(task.future.loop).second) add_timers(task.future.loop);
    if (timed_.contains(task.stack.id) || timed_.contains(task.future.waiter)) return true;
    for (const cpython::Frame& frame : task.stack.frames) {
      for (const char* exit : {"__aexit__", "__exit__"}) {
        for (const Object manager : cpython::entered_managers(types_, frame, exit)) {
          if (is_time_limit(manager)) return true;
        }
      }
    }
    return false;
  }

 private:
  // asyncio.timeout(), and its likes in async_timeout, aiohttp and AnyIO.
  bool is_time_limit(Object manager) {
    const std::string& name = types_.of(manager).name;
    if (name == "Timeout" && types_.own_attribute(manager, "_when"))
      return static_cast<bool>(futures_.attribute(manager, "_when"));
    if (name == "CancelScope") {
      const Object deadline = futures_.attribute(manager, "_deadline");
      return !deadline || types_.of(deadline).name != "float" ||
             !std::isinf(python_.read(deadline, python_.layout.number.real));
    }
    return contains(name, "imeout") || name == "TimerContext";
  }

  // What the callbacks of call_later() are bound to or will get. Only asyncio's own loops show it.
  void add_timers(Object loop) {
    const Object timers = futures_.attribute(loop, "_scheduled");
    if (!timers) return;
    for (const Object timer : cpython::sequence_items(python_, timers, kMostTimers)) {
      const Object callback = futures_.attribute(timer, "_callback");
      if (!callback) continue;  // It has been cancelled.
      if (const Object arguments = futures_.attribute(timer, "_args")) {
        for (const Object each : cpython::sequence_items(python_, arguments, 4))
          timed_.insert(each);
      }
      if (const Object self = self_of(callback)) {
        timed_.insert(self);
        if (const Object task = futures_.attribute(self, "_task")) timed_.insert(task);
      }
    }
  }

  Object self_of(Object callback) {
    const cpython::Type& type = types_.of(callback);
    if (type.derives_from("method")) return python_.read(callback, python_.layout.method.self);
    return type.derives_from("builtin_function_or_method")
               ? python_.read(callback, python_.layout.builtin.self)
               : Object();
  }

  cpython::Types& types_;
  const cpython::Python& python_;
  Futures& futures_;
  std::unordered_set<Address> loops_;
  std::unordered_set<Address> timed_;
};

// ", in f at app.py:3,": the innermost line of the user's own code, or else the outermost frame.
std::string place_of(const Task& task) {
  const std::vector<cpython::Frame>& frames = task.stack.frames;
  if (frames.empty()) return "";
  const auto own = std::ranges::find_if(
      frames, [](const cpython::Frame& frame) { return !library_path(frame.code->file); });
  const cpython::Frame& frame = own == frames.end() ? frames.back() : *own;
  return fmt::format(", in {} at {}:{},", frame.code->function, base_name(frame.code->file),
                     frame.line);
}

Finding describe_cycle(std::vector<const Task*> cycle) {
  std::ranges::sort(cycle, {}, [](const Task* task) { return task->stack.name; });
  Finding finding{.kind = std::string(kDeadlock),
                  .facts = {{"pattern", "await_cycle"}, {"tasks", std::ssize(cycle)}}};
  finding.cause = cycle.size() == 1 ? "A deadlock: an asyncio task waits for itself."
                                    : fmt::format("A deadlock: {} wait for each other.",
                                                  count_of(cycle.size(), "asyncio task"));
  std::set<int> tids;
  for (const Task* task : cycle) {
    if (task->stack.tid != 0) tids.insert(task->stack.tid);
    if (finding.evidence.size() == kMostTasksDescribed) continue;
    finding.evidence.push_back(
        fmt::format("Task \"{}\"{} waits for {}{}.", task->stack.name, place_of(*task),
                    awaited_with_names(task->stack.awaited),
                    task->is_inferred ? ", as inferred from `async with`" : ""));
  }
  if (cycle.size() > kMostTasksDescribed)
    finding.evidence.push_back(
        fmt::format("And {}.", count_of(cycle.size() - kMostTasksDescribed, "more task")));
  finding.tids.assign(tids.begin(), tids.end());
  if (!std::ranges::all_of(cycle, &Task::is_inferred)) {
    finding.remedy = "Do not await a task that needs the one that awaits it.";
  } else {
    finding.remedy = cycle.size() == 1 ? "An asyncio.Lock is not reentrant. Release it first."
                                       : "Take these locks in the same order in every task.";
  }
  return finding;
}

// Positions in the list of tasks.
using Edges = std::vector<std::vector<int>>;

Edges awaited_tasks(const std::vector<Task>& tasks) {
  std::unordered_map<Address, int> positions;
  for (size_t i = 0; i < tasks.size(); ++i) positions[tasks[i].stack.id] = static_cast<int>(i);
  // A task that is not in the list runs, and so has no edges.
  Edges edges(tasks.size() + 1);
  for (size_t i = 0; i < tasks.size(); ++i) {
    for (const Awaited::Other& other : tasks[i].stack.awaited.others) {
      const auto found = positions.find(other.id);
      edges[i].push_back(found == positions.end() ? static_cast<int>(tasks.size()) : found->second);
    }
  }
  return edges;
}

// A task that is cancelled cancels what it awaits, unless that is through wait() or a Lock.
std::vector<bool> cancelled_later(TimeLimits& limits, const std::vector<Task>& tasks,
                                  const Edges& edges) {
  std::vector<bool> cancelled(edges.size());
  std::vector<size_t> work;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (!edges[i].empty() && limits.apply_to(tasks[i])) work.push_back(i);
  }
  while (!work.empty()) {
    const size_t at = work.back();
    work.pop_back();
    if (at == tasks.size() || cancelled[at]) continue;
    cancelled[at] = true;
    const std::string& kind = tasks[at].stack.awaited.kind;
    if (kind == "wait" || kind == "lock") continue;
    for (const int next : edges[at]) work.push_back(static_cast<size_t>(next));
  }
  return cancelled;
}

}  // namespace

std::vector<Finding> find_deadlocks(cpython::Types& types, Futures& futures,
                                    const std::vector<Task>& tasks) {
  if (std::ranges::all_of(tasks, &Task::has_other_way_out)) return {};
  const Edges edges = awaited_tasks(tasks);
  const auto can_wake = [&](int at) {
    return std::cmp_equal(at, tasks.size()) || tasks[static_cast<size_t>(at)].has_other_way_out;
  };
  diagnose::WaitGraph graph;
  for (int i = 0; std::cmp_less(i, tasks.size()); ++i) {
    const std::vector<int>& awaited = edges[static_cast<size_t>(i)];
    if (!can_wake(i) && std::ranges::none_of(awaited, can_wake)) graph.add_wait(i, awaited);
  }
  const std::vector<std::vector<int>> knots = graph.knots();
  if (knots.empty()) return {};

  TimeLimits limits(types, futures);
  const std::vector<bool> cancelled = cancelled_later(limits, tasks, edges);
  std::vector<Finding> findings;
  size_t left_out = 0;
  for (const std::vector<int>& knot : knots) {
    if (std::ranges::any_of(knot, [&](int at) { return cancelled[static_cast<size_t>(at)]; }))
      continue;
    if (findings.size() == kMostDeadlocks) {
      ++left_out;
      continue;
    }
    std::vector<const Task*> cycle;
    cycle.reserve(knot.size());
    for (const int at : knot) cycle.push_back(&tasks[static_cast<size_t>(at)]);
    // Only asyncio's own loops show their timers.
    const bool may_have_timer = !futures.attribute(cycle.front()->future.loop, "_scheduled");
    findings.push_back(describe_cycle(std::move(cycle)));
    findings.back().is_guess = may_have_timer;
  }
  if (left_out > 0)
    findings.back().evidence.push_back(
        fmt::format("This report leaves out {}.", count_of(left_out, "more such deadlock")));
  return findings;
}

}  // namespace pyext::asyncio
