#include "packs/torch/distributed/gloo_works.h"

#include <algorithm>
#include <array>

#include "platform/runtime/libstdcxx_deque.h"
#include "support/text.h"

namespace pyext::torch::distributed {
namespace {

constexpr size_t kMostWorks = 1024;
constexpr size_t kMostThreads = 1024;
constexpr size_t kMostOperands = 256;

// How a class holds its inputs or its outputs.
struct Holder {
  enum class Form : uint8_t { kNone, kTensor, kList, kLists };

  Form form = Form::kNone;
  uint64_t offset = 0;
};

// The classes of gloo's works are private to ProcessGroupGloo.cpp, so no probe can give these
// offsets. They count from the first member after AsyncWork and its context, and hold for all
// releases that have a layout. tests/e2e/test_rank_state.py checks each row.
struct WorkClass {
  std::string_view type;  // a part of its name, or of its base's
  std::string_view name;
  Holder inputs;
  Holder outputs;
  uint64_t tag = 0;
  bool has_reduce_op = false;  // before the tag, which `tag` leaves out
  std::optional<uint64_t> root;
};

using enum Holder::Form;
constexpr auto kWorkClasses = std::to_array<WorkClass>({
    {"AsyncAllreduceWork", "all_reduce", {kList, 0}, {kList, 0}, 24, true},
    {"AsyncSparseAllreduceWork", "all_reduce", {}, {}, 24},
    {"AsyncBroadcastWork", "broadcast", {kList, 0}, {kList, 0}, 32, false, 24},
    {"AsyncReduceWork", "reduce", {kList, 0}, {kList, 0}, 32, true, 24},
    {"AsyncAllgatherWork", "all_gather", {kList, 24}, {kLists, 0}, 48},
    {"AsyncAllgatherCoalescedWork", "all_gather", {kList, 24}, {}, 48},
    {"AsyncGatherWork", "gather", {kList, 24}, {kLists, 0}, 52, false, 48},
    {"AsyncScatterWork", "scatter", {kLists, 24}, {kList, 0}, 52, false, 48},
    {"AsyncAlltoallWork", "all_to_all", {kTensor, 8}, {kTensor, 0}, 64},
    {"AsyncAlltoallListWork", "all_to_all", {kList, 24}, {kList, 0}, 48},
    {"AsyncBarrierWork", "barrier", {}, {}, 24},
});

const WorkClass* class_of_work(const DynamicType& type) {
  const auto* found = std::ranges::find_if(kWorkClasses, [&](const WorkClass& each) {
    const auto is_it = [&](const std::string& name) { return name.ends_with(each.type); };
    return is_it(type.name) || std::ranges::any_of(type.bases, is_it);
  });
  return found == kWorkClasses.end() ? nullptr : found;
}

std::vector<Address> pointers_in(Memory& memory, libstdcxx::StdVector vector, size_t limit) {
  return memory.read_array<Address>(vector.begin, vector.size(kWord, limit));
}

// As in the Flight Recorder, a list with one tensor for each rank counts as those tensors stacked.
std::vector<Operand> operands_in(Tensors& tensors, Address members, Holder holder) {
  Memory& memory = tensors.memory();
  const Address place = members + holder.offset;
  if (holder.form == kNone) return {};
  if (holder.form == kTensor) return operand_of(tensors, memory.read<Address>(place));
  auto list = memory.read<libstdcxx::StdVector>(place);
  if (holder.form == kLists && list.begin != list.end)
    list = memory.read<libstdcxx::StdVector>(list.begin);
  const size_t count = list.size(kWord, RankList::kLimit);
  if (holder.form == kLists && count > 0) {
    std::vector<Operand> stacked = operand_of(tensors, memory.read<Address>(list.begin));
    for (Operand& each : stacked)
      each.sizes.insert(each.sizes.begin(), static_cast<int64_t>(count));
    return stacked;
  }
  if (count > kMostOperands) return {};
  std::vector<Operand> operands;
  for (const Address tensor : pointers_in(memory, list, count))
    std::ranges::move(operand_of(tensors, tensor), std::back_inserter(operands));
  return operands.size() == count ? operands : std::vector<Operand>();
}

class WorkReader {
 public:
  WorkReader(Tensors& tensors, const Layout& layout, const Group& group,
             Remote<c10d::Backend> backend)
      : tensors_(tensors),
        memory_(tensors.memory()),
        layout_(layout),
        group_(group),
        collectives_(memory_.read(backend, layout.gloo.tags)),
        all_operations_(memory_.read(backend, layout.gloo.sequence)),
        contexts_(memory_.read(backend, layout.gloo.contexts)) {}

  Operation read(Remote<c10d::Work> work) {
    const DynamicType& type = tensors_.rtti().type_of(work);
    Operation operation{.name = name_of_work(type)};
    if (memory_.read(work, layout_.work.completed) != 0) {
      operation.state = memory_.read(work, layout_.work.exception) ? Operation::State::kFailed
                                                                   : Operation::State::kFinished;
    }
    const uint64_t position = memory_.read(work, layout_.async_work.sequence);
    if (all_operations_ == collectives_) operation.sequence = position;
    const WorkClass* known = class_of_work(type);
    if (!known || layout_.reduce_op_size == 0) return operation;

    const Address members = own_members(work);
    const uint64_t tag = known->tag + (known->has_reduce_op ? layout_.reduce_op_size : 0);
    const uint64_t number = uint64_t{memory_.read<uint32_t>(members + tag)} + 1;
    // A work's own number counts the sends and receives before it too.
    if (number > collectives_ || number > position ||
        position + collectives_ > number + all_operations_)
      return {.name = operation.name, .state = operation.state};
    operation.sequence = number;
    operation.inputs = operands_in(tensors_, members, known->inputs);
    operation.outputs = operands_in(tensors_, members, known->outputs);
    if (known->root) operation.peer = group_.global_rank(memory_.read<int>(members + *known->root));
    return operation;
  }

 private:
  // In older releases each class starts with a context of its own.
  Address own_members(Remote<c10d::Work> work) {
    using libstdcxx::SharedPointer;
    const Address start = work + layout_.async_work.size;
    const auto contexts = memory_.read_array<SharedPointer>(
        contexts_.begin, contexts_.size(sizeof(SharedPointer), kMostThreads));
    const bool has_context =
        std::ranges::count(contexts, memory_.read<Address>(start), &SharedPointer::object) > 0;
    return has_context ? start + sizeof(SharedPointer) : start;
  }

  Tensors& tensors_;
  Memory& memory_;
  const Layout& layout_;
  const Group& group_;
  uint64_t collectives_;
  uint64_t all_operations_;
  libstdcxx::StdVector contexts_;
};

// What each callback of a future has captured, if it is too large to lie within its std::function.
std::vector<Address> closures_of(Memory& memory, const Layout& layout, Address future) {
  constexpr size_t kMostCallbacks = 1024;
  std::vector<Address> closures;
  if (layout.future.callback_size == 0) return closures;
  const auto callbacks = memory.read(Remote<c10d::Future>(future), layout.future.callbacks);
  const size_t count = callbacks.size(layout.future.callback_size, kMostCallbacks);
  for (size_t i = 0; i < count; ++i)
    closures.push_back(memory.read<Address>(callbacks.begin + (i * layout.future.callback_size)));
  return closures;
}

// The future that a callback completes. That of then() is its first capture, and that of
// collect_all() is in a shared structure. Null for any other callback.
Address future_of_closure(Tensors& tensors, Address closure) {
  constexpr uint64_t kWordsOfCollection = 6;
  Memory& memory = tensors.memory();
  const auto is_future = [&](Address object) {
    return tensors.rtti().type_of(object).is_a("c10::ivalue::Future");
  };
  const auto first = memory.try_read<libstdcxx::SharedPointer>(closure);
  if (!first) return {};
  if (is_future(first->object)) return first->object;
  if (!first->is_in_place() || !contains(tensors.rtti().type_of(first->control).name, "collectAll"))
    return {};
  const auto words = memory.read_array<Address>(first->object, kWordsOfCollection);
  const auto found = std::ranges::find_if(words, is_future);
  return found == words.end() ? Address() : *found;
}

}  // namespace

std::vector<GlooWork> read_works(Tensors& tensors, const Layout& layout, const Group& group,
                                 Remote<c10d::Backend> backend) {
  Memory& memory = tensors.memory();
  std::vector<GlooWork> works;
  WorkReader reader(tensors, layout, group, backend);
  const auto add = [&](Address address, Address pthread) {
    const Remote<c10d::Work> work(address);
    if (tensors.rtti().type_of(work).is_a("c10d::ProcessGroupGloo::AsyncWork"))
      works.push_back({work, pthread, reader.read(work)});
  };
  const auto running = pointers_in(memory, memory.read(backend, layout.gloo.running), kMostThreads);
  const auto threads = pointers_in(memory, memory.read(backend, layout.gloo.threads), kMostThreads);
  for (size_t i = 0; i < std::min(running.size(), threads.size()); ++i) add(running[i], threads[i]);
  const auto queue = memory.read<libstdcxx::Deque>(layout.gloo.queue.in(backend));
  for (const Address item : queue.items(memory, kWord, kMostWorks))
    add(memory.read<Address>(item), {});
  std::ranges::stable_sort(works, {}, [](const GlooWork& work) { return work.operation.sequence; });
  return works;
}

bool runs_the_same(Memory& memory, const Layout& layout, Remote<c10d::Backend> backend,
                   const std::vector<GlooWork>& works) {
  std::vector<Address> now =
      pointers_in(memory, memory.read(backend, layout.gloo.running), kMostThreads);
  std::erase(now, Address());
  std::vector<Address> before;
  for (const GlooWork& work : works) {
    if (work.pthread) before.push_back(work.address);
  }
  return std::ranges::is_permutation(now, before);
}

std::string name_of_work(const DynamicType& type) {
  if (const WorkClass* known = class_of_work(type)) return std::string(known->name);
  return contains(type.name, "AsyncAllreduceCUDA") ? "all_reduce" : "";
}

bool completes(Tensors& tensors, const Layout& layout, Remote<c10d::Work> work, Address future) {
  constexpr size_t kMostFutures = 64;
  std::vector<Address> reached{tensors.memory().read(work, layout.async_work.future)};
  for (size_t i = 0; i < std::min(reached.size(), kMostFutures); ++i) {
    if (reached[i] == future) return true;
    for (const Address closure : closures_of(tensors.memory(), layout, reached[i])) {
      if (const Address next = future_of_closure(tensors, closure)) reached.push_back(next);
    }
  }
  return false;
}

bool has_callbacks(Tensors& tensors, const Layout& layout, Remote<c10d::Work> work) {
  Memory& memory = tensors.memory();
  return !closures_of(memory, layout, memory.read(work, layout.async_work.future)).empty();
}

std::vector<Operand> operand_of(Tensors& tensors, Address tensor) {
  tensor::View view = tensors.read(tensor);
  if (!view.has_shape) return {};
  return {{std::move(view.shape), std::move(view.dtype.name)}};
}

}  // namespace pyext::torch::distributed
