#include "inspect/diagnose/hangs/futures.h"

#include <algorithm>

#include "inspect/cpython/containers.h"
#include "inspect/cpython/objects.h"
#include "inspect/diagnose/evidence.h"

namespace pyext::diagnose {
namespace {

constexpr std::string_view kPoolSource = "/concurrent/futures/thread.py";
constexpr std::string_view kPoolRemedy =
    "A task must not wait for another task of its own pool. Submit that one to a second pool, or "
    "call it directly.";

bool is_queued(cpython::Types& types, cpython::Object queue, cpython::Object future) {
  constexpr size_t kMostTasks = 100'000;
  if (!queue || !types.of(queue).derives_from("_queue.SimpleQueue")) return false;
  return std::ranges::any_of(
      cpython::simple_queue_items(types.python(), queue, kMostTasks), [&](cpython::Object task) {
        return types.of(task).name == "_WorkItem" && types.own_attribute(task, "future") == future;
      });
}

// A pool that is not full starts another thread at the next submit().
bool is_pool_full(Stop& stop, const Frame& worker, size_t workers) {
  cpython::Types& types = stop.values().types();
  const cpython::Object reference = variable(stop, worker, "executor_reference");
  if (!reference) return false;
  const auto pool = cpython::read_body<cpython::Object>(types.python(), reference);
  if (types.of(pool).derives_from("NoneType")) return true;
  const cpython::Object limit = types.own_attribute(pool, "_max_workers");
  return limit && cpython::read_unsigned(types.python(), limit) == workers;
}

}  // namespace

Wait wait_for_future(Stop& stop, const Threads& threads, cpython::Object future,
                     std::string thing) {
  struct Pool {
    const Frame* worker = nullptr;
    std::vector<int> tids;
  };
  std::map<cpython::Object, Pool> pools;  // by their queues
  for (const ThreadStack& thread : threads.all()) {
    const Frame* worker = python_frame(thread, "_worker", kPoolSource);
    if (!worker) continue;
    const cpython::Object task = variable(stop, *worker, "work_item");
    if (task && python_frame(thread, "run", kPoolSource) &&
        stop.values().types().own_attribute(task, "future") == future)
      return Wait::for_owner(std::move(thing), thread.tid, Wait::Kind::kRunningTask);
    Pool& pool = pools[variable(stop, *worker, "work_queue")];
    pool.worker = worker;
    pool.tids.push_back(thread.tid);
  }
  for (auto& [queue, pool] : pools) {
    if (is_queued(stop.values().types(), queue, future) &&
        is_pool_full(stop, *pool.worker, pool.tids.size())) {
      return {.thing = thing + ", a task still in the queue of a thread pool",
              .kind = Wait::Kind::kQueuedTask,
              .releaser = Wait::Releaser::kOwners,
              .owners = std::move(pool.tids),
              .remedy = kPoolRemedy};
    }
  }
  return Wait::for_event(std::move(thing));
}

// It may be content with any one of them, so only a pool that has them all in its queue counts.
std::optional<Wait> wait_for_futures(Stop& stop, const Threads& threads,
                                     const ThreadStack& thread) {
  constexpr size_t kMostFutures = 100;
  const Frame* all = python_frame(thread, "wait", kFutureSource);
  const Frame* frame = all ? all : python_frame(thread, "as_completed", kFutureSource);
  if (!frame) return std::nullopt;
  Wait for_any = Wait::for_event("futures to finish");
  const cpython::Object pending = variable(stop, *frame, all ? "not_done" : "pending");
  if (!pending || !python_frame(thread, "_worker", kPoolSource)) return for_any;
  const auto futures =
      cpython::set_items(stop.values().types().python(), pending, kMostFutures).found;
  std::optional<Wait> common;
  for (const cpython::Item& each : futures) {
    Wait wait = wait_for_future(stop, threads, each.key, "a future");
    if (!wait.is(Wait::Kind::kQueuedTask) || (common && common->owners != wait.owners))
      return for_any;
    common = std::move(wait);
  }
  return futures.size() < kMostFutures ? common.value_or(for_any) : for_any;
}

}  // namespace pyext::diagnose
