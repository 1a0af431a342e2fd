#include "packs/asyncio/registry.h"

#include <algorithm>

#include "inspect/cpython/containers.h"
#include "inspect/cpython/objects.h"
#include "support/best_effort.h"
#include "support/text.h"

namespace pyext::asyncio {
namespace {

constexpr size_t kMostTasks = 100'000;

[[noreturn]] void too_many_tasks() {
  throw Error("it reads at most {}", with_commas(kMostTasks));
}

}  // namespace

Registry::Registry(Process& process, cpython::Types& types, Futures& futures, Object module,
                   Remote<cpython::InterpreterState> interpreter,
                   std::vector<ThreadOfPython> threads, std::vector<std::string>& notes)
    : process_(process),
      types_(types),
      python_(types.python()),
      futures_(futures),
      threads_(std::move(threads)) {
  const auto step = [&](const std::function<void()>& read) {
    if (tasks_.size() < kMostTasks) best_effort("list all asyncio tasks", notes, read);
  };
  step([&] {
    const char* name = python_.layout.minor >= 12 ? "_scheduled_tasks" : "_all_tasks";
    add_set(futures_.attribute(futures_.attribute(module, name), "data"), true);
    add_set(futures_.attribute(module, "_eager_tasks"), false);
  });
  // From 3.14 tasks in C are in a list of their thread, or of the interpreter once that has ended.
  if (python_.layout.minor >= 14) step([&] { read_debug_offsets(module); });
  if (const std::optional<DebugOffsets> offsets = offsets_) {
    for (const ThreadOfPython& each : threads_)
      step([&] { add_linked_list(each.state + offsets->thread_tasks, offsets->task_node); });
    step([&] { add_linked_list(interpreter + offsets->interpreter_tasks, offsets->task_node); });
  }
  // Tasks that were made together lie together, so this order also needs the fewest reads.
  std::ranges::sort(tasks_);
  tasks_.erase(std::ranges::unique(tasks_).begin(), tasks_.end());
  if (tasks_.empty()) return;
  best_effort("find the threads of asyncio's loops", notes, [&] {
    for (const auto& [thread, state] : threads_) {
      if (const Object loop = running_loop(state)) thread_by_loop_[loop] = thread->thread.tid;
    }
  });
}

void Registry::read_debug_offsets(Object module) {
  const Object type = futures_.attribute(module, "_CTask");
  if (!type) return;
  Library* library = process_.libraries().at(python_.read(type, python_.layout.slot.deallocate));
  const Binary* binary = library ? library->binary() : nullptr;
  const Elf64_Shdr* section = binary ? binary->elf().section(".AsyncioDebug") : nullptr;
  if (!section || section->sh_size < sizeof(DebugOffsets))
    throw Error("the file of the module _asyncio is missing, or does not describe its tasks");
  const Address address = library->load_address(section->sh_addr);
  const auto offsets = python_.memory.read<DebugOffsets>(address);
  if (std::cmp_not_equal(offsets.task_size, python_.read(type, python_.layout.type.basic_size)) ||
      offsets.task_node >= offsets.task_size || offsets.thread_tasks >= offsets.thread_size ||
      offsets.interpreter_tasks >= offsets.interpreter_size)
    throw ReadError(address, "not a description of tasks");
  offsets_ = offsets;
}

void Registry::add_set(Object set, bool is_weak) {
  if (!set) return;
  if (!types_.of(set).derives_from("set")) throw ReadError(set, "not a set");
  const cpython::Items items = cpython::set_items(python_, set, kMostTasks);
  for (const cpython::Item& item : items.found) {
    const Object task =
        is_weak ? python_.read(item.key, python_.layout.holder.weak_reference) : item.key;
    if (task) tasks_.push_back(task);
  }
  if (items.total > kMostTasks) too_many_tasks();
}

void Registry::add_linked_list(Address head, uint64_t node_offset) {
  const auto after = [&](Address node) { return python_.memory.read<Address>(node); };
  // A new thread state's list is null for a moment.
  for (Address node = after(head); node && node != head; node = after(node)) {
    if (tasks_.size() >= kMostTasks) too_many_tasks();
    tasks_.emplace_back(node - node_offset);
  }
}

Object Registry::running_loop(Remote<cpython::ThreadState> state) {
  const auto& layout = python_.layout.thread;
  if (offsets_) return python_.memory.read<Object>(state + offsets_->running_loop);
  if (layout.running_loop) return python_.read(state, layout.running_loop);
  const Object dict = python_.read(state, layout.dict);
  const Object found =
      dict ? cpython::Dict::of(python_, dict).get("__asyncio_running_event_loop__") : Object();
  return found && types_.of(found).name == "_RunningLoopHolder"
             ? cpython::read_body<Object>(python_, found)
             : found;
}

int Registry::thread_of(Object loop) {
  const auto [known, is_new] = thread_by_loop_.try_emplace(loop);
  // Without the module _asyncio, only the loop knows its thread.
  if (const Object ident = is_new ? futures_.attribute(loop, "_thread_id") : Object()) {
    const Address pthread(cpython::read_unsigned(python_, ident).value_or(0));
    for (const ThreadOfPython& each : threads_) {
      if (each.thread->pthread == pthread) known->second = each.thread->thread.tid;
    }
  }
  return known->second;
}

}  // namespace pyext::asyncio
