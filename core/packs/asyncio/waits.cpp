#include "packs/asyncio/waits.h"

#include <algorithm>
#include <array>

#include "inspect/cpython/containers.h"
#include "inspect/cpython/objects.h"
#include "inspect/cpython/variables.h"
#include "inspect/cpython/with_blocks.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::asyncio {

struct Waits::KnownCall {
  std::string_view file;
  std::string_view function;
  std::string_view kind;
  std::string_view text;
};

const Waits::KnownCall* Waits::known_call(const cpython::Code& code) {
  static constexpr auto kCalls = std::to_array<KnownCall>({
      {"tasks", "sleep", "sleep", "the end of a sleep"},
      {"tasks", "_wait", "wait", "the tasks of wait()"},
      {"tasks", "wait_for", "wait_for", "another task"},
      {"tasks", "as_completed.<locals>._wait_for_one", "as_completed", "as_completed()"},
      {"tasks", "_AsCompletedIterator._wait_for_one", "as_completed", "as_completed()"},
      {"taskgroups", "TaskGroup.__aexit__", "task_group", "the tasks of a TaskGroup"},
      {"locks", "Lock.acquire", "lock", "a Lock"},
      {"locks", "Event.wait", "event", "an Event"},
      {"locks", "Condition.wait", "condition", "a Condition"},
      {"locks", "Semaphore.acquire", "semaphore", "a Semaphore"},
      {"locks", "Barrier.wait", "barrier", "a Barrier"},
      {"queues", "Queue.get", "queue_get", "an item in a Queue"},
      {"queues", "Queue.put", "queue_put", "room in a Queue"},
      {"queues", "Queue.join", "queue_join", "task_done() for each item of a Queue"},
      {"streams", "StreamReader._wait_for_data", "read", "data from a stream"},
      {"streams", "StreamWriter.drain", "write", "a stream to drain"},
      {"subprocess", "Process.wait", "process", "a process to end"},
      {"threads", "to_thread", "thread", "a function in another thread"},
  });
  const auto* const found = std::ranges::find_if(kCalls, [&](const KnownCall& call) {
    return code.function == call.function &&
           code.file.ends_with(fmt::format("asyncio/{}.py", call.file));
  });
  return found == kCalls.end() ? nullptr : &*found;
}

const Waits::KnownCall* Waits::call_of(const cpython::Frame& frame) {
  const auto [known, is_new] = calls_.try_emplace(frame.code.get());
  if (is_new) known->second = known_call(*frame.code);
  return known->second;
}

Object Waits::local(const cpython::Frame& frame, std::string_view name) {
  const auto variable = cpython::find_variable(types_, frame, name);
  return variable ? futures_.unless_none(variable->value) : Object();
}

// Empty for a collection of another type.
std::vector<Object> Waits::items_of(Object collection) {
  if (!collection) return {};
  const cpython::Type& type = types_.of(collection);
  std::vector<Object> items;
  if (type.derives_from("list")) {
    items = cpython::sequence_items(python_, collection, futures_left_);
  } else if (type.derives_from("set")) {
    for (const cpython::Item& item : cpython::set_items(python_, collection, futures_left_).found)
      items.push_back(item.key);
  }
  futures_left_ -= items.size();
  return futures_left_ == 0 ? std::vector<Object>() : items;
}

void Waits::add_pending(const std::vector<Object>& futures, Task& task) {
  std::vector<Awaited::Other>& others = task.stack.awaited.others;
  bool all_are_tasks = true;
  for (const Object each : futures) {
    const std::optional<Future> future = futures_.read(each);
    if (future && !future->is_pending) continue;
    if (future && future->coroutine) {
      others.push_back({each, futures_.name_of(*future)});
    } else {
      all_are_tasks = false;
    }
  }
  std::ranges::sort(others, {}, [](const Awaited::Other& other) {
    return std::pair(other.name.size(), std::string_view(other.name));
  });
  task.has_other_way_out = others.empty() || !all_are_tasks;
}

void Waits::find_lock_holders() {
  auto& holders = holders_.emplace();
  // Condition.wait() releases the lock of the block that it is in.
  const auto waits_for_condition = [&](const cpython::Frame& frame) {
    const KnownCall* call = call_of(frame);
    return call && call->kind == "condition";
  };
  // Other code may release it too.
  const auto may_release = [&](const cpython::Frame& frame) {
    return !contains(frame.code->file, "asyncio/") && cpython::uses_name(python_, frame, "release");
  };
  for (const Task& task : all_) {
    try {
      if (std::ranges::any_of(task.stack.frames, waits_for_condition) ||
          std::ranges::any_of(task.stack.frames, may_release))
        continue;
      for (const cpython::Frame& frame : task.stack.frames) {
        for (const Object manager : cpython::entered_managers(types_, frame, "__aexit__"))
          holders.emplace(types_.of(manager).name == "Condition"
                              ? futures_.attribute(manager, "_lock")
                              : manager,
                          &task);
      }
    } catch (const ReadError& error) {
      log::failure("read a task's `async with` blocks", error);
    }
  }
}

// A Lock does not record its holder.
void Waits::add_lock_holder(Object lock, Task& task) {
  const Object locked = futures_.attribute(lock, "_locked");
  if (!locked || cpython::read_unsigned(python_, locked) != 1U) return;
  if (!holders_) find_lock_holders();
  if (!holders_ || holders_->count(lock) != 1) return;
  const SuspendedFrames& holder = holders_->find(lock)->second->stack;
  task.stack.awaited.text = "the holder of a Lock";
  task.stack.awaited.others = {{holder.id, holder.name}};
  task.has_other_way_out = false;
  task.is_inferred = true;
}

// The outermost call that is known says the most: Queue.join() waits for an Event. Null if the
// chain does not end in one.
const cpython::Frame* Waits::telling_frame(const Task& task) {
  const cpython::Frame* found = nullptr;
  for (const cpython::Frame& frame : task.stack.frames) {
    if (!contains(frame.code->file, "asyncio/")) break;
    const KnownCall* call = call_of(frame);
    // With no timeout, and from 3.12 always, wait_for() awaits its argument directly.
    const bool only_passes_on =
        call && call->kind == "wait_for" && (python_.layout.minor >= 12 || found != nullptr);
    if (call && !only_passes_on) found = &frame;
  }
  return found;
}

void Waits::explain_call(const cpython::Frame& frame, Task& task) {
  const KnownCall& call = *call_of(frame);
  Awaited& awaited = task.stack.awaited;
  awaited = {std::string(call.kind), std::string(call.text), {}};
  if (call.kind == "lock") {
    add_lock_holder(local(frame, "self"), task);
  } else if (call.kind == "task_group") {
    add_pending(items_of(futures_.attribute(local(frame, "self"), "_tasks")), task);
  } else if (call.kind == "wait") {
    add_pending(items_of(local(frame, "fs")), task);
    if (local(frame, "timeout")) task.has_other_way_out = true;
  } else if (call.kind == "wait_for") {
    const Object future = local(frame, "fut");
    const bool gathers = future && types_.of(future).name == "_GatheringFuture";
    add_pending(gathers ? items_of(futures_.attribute(future, "_children")) : std::vector{future},
                task);
    awaited.kind = "task";
    if (awaited.others.empty()) awaited = {"future", "a future", {}};
  }
}

void Waits::explain(Task& task) {
  Awaited& awaited = task.stack.awaited;
  const Object waiter = task.future.waiter;
  const std::optional<Future> future = waiter ? futures_.read(waiter) : std::nullopt;
  if (!waiter || (future && !future->is_pending)) {
    // A compiled coroutine does not show whether it runs.
    if (waiter || task.state) awaited = {"ready", "its turn to run", {}};
    return;
  }
  task.cancels_later = std::ranges::any_of(task.stack.frames, [&](const cpython::Frame& frame) {
    const KnownCall* call = call_of(frame);
    return call && call->kind == "wait_for" && local(frame, "timeout");
  });
  if (future && future->coroutine) {
    awaited = {"task", "another task", {}};
    add_pending({waiter}, task);
  } else if (types_.of(waiter).name == "_GatheringFuture") {
    awaited = {"gather", "the tasks of gather()", {}};
    add_pending(items_of(futures_.attribute(waiter, "_children")), task);
  } else if (const cpython::Frame* frame = telling_frame(task)) {
    explain_call(*frame, task);
  } else {
    awaited = {"future", "a future", {}};
  }
}

}  // namespace pyext::asyncio
