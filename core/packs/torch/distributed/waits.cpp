#include "packs/torch/distributed/waits.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace pyext::torch::distributed {
namespace {

constexpr std::string_view kMonitoredBarrier = "monitored_barrier";

// Whether every backend runs the function's collective under the function's own name.
bool has_certain_name(std::string_view function) {
  constexpr auto kCertain = std::to_array<std::string_view>(
      {"all_reduce", "broadcast", "barrier", "reduce", "gather", "scatter", "all_gather"});
  return std::ranges::count(kCertain, function) > 0;
}

// Finds what one thread waits for.
class ThreadWait {
 public:
  ThreadWait(const WaitSearch& search, const RankThread& thread)
      : search_(search),
        thread_(thread),
        layout_(distributed_layout(search.tensors)),
        call_(read_call(search.objects, thread)),
        condition_(awaited_condition(search.process, search.tensors.rtti(), thread)) {
    // gloo wakes those that wait for a work's future before it marks the work as finished, and its
    // thread can lose the processor in between. So a pending work does not prove that a wait lasts.
    Target& target = search.process.target();
    is_over_ = search.has_old_stacks ||
               (condition_ && !target.stands_still() && !is_in_same_call(target, thread));
    if (is_over_) condition_.reset();
  }

  // Nothing unless an operation was marked.
  std::optional<AwaitedOperation> mark() {
    if (!layout_ || is_over_) return std::nullopt;
    if (!condition_) return mark_on_device();
    const Condition condition = *condition_;
    for (GroupOperations& group : search_.groups) {
      auto found = condition.owner == Condition::Owner::kBuffer
                       ? mark_transfer(group, condition.object)
                       : mark_work(group, condition);
      if (found) return found;
    }
    return std::nullopt;
  }

  // A communication hook may complete DDP's future in a way of its own.
  std::optional<AwaitedOperation> mark_in_backward() {
    const bool is_in_backward =
        thread_.frames.empty() ||
        &thread_.frames.front() == find_frame(thread_, "_engine_run_backward", "autograd/graph.py");
    if (!layout_ || !condition_ || condition_->owner != Condition::Owner::kFuture ||
        !is_in_backward)
      return std::nullopt;
    GroupOperations* owner = nullptr;
    const GlooWork* oldest = nullptr;
    for (GroupOperations& group : search_.groups) {
      const auto work = std::ranges::find_if(group.works(), [&](const GlooWork& each) {
        return each.operation.state == Operation::State::kPending &&
               has_callbacks(search_.tensors, *layout_, each.address);
      });
      if (work == group.works().end()) continue;
      if (owner) return std::nullopt;
      owner = &group;
      oldest = &*work;
    }
    return owner && oldest ? std::optional(marked(*owner, owner->of_work(*oldest))) : std::nullopt;
  }

  // As much as the thread's frames and the class of a work say.
  AwaitedOperation name_only() const {
    AwaitedOperation awaited;
    if (call_) {
      awaited.name = call_->function;
      if (const GroupOperations* group = called_group(false))
        awaited.group = group->group().report.name;
    } else if (condition_ && condition_->owner == Condition::Owner::kWork) {
      awaited.name = name_of_work(search_.tensors.rtti().type_of(condition_->object));
    }
    return awaited;
  }

 private:
  GroupOperations* called_group(bool on_device) const {
    if (!call_ || !call_->takes_group) return nullptr;
    const auto found = std::ranges::find_if(search_.groups, [&](const GroupOperations& each) {
      const Group& group = each.group();
      return (call_->group ? group.object == call_->group : group.report.is_default) &&
             (!on_device || group.report.queues_on_device);
    });
    return found == search_.groups.end() ? nullptr : &*found;
  }

  AwaitedOperation marked(const GroupOperations& group, Operation& operation) const {
    operation.is_awaited = operation.state == Operation::State::kPending;
    if (operation.place.file.empty()) operation.place = place_of(thread_);
    return {call_ ? call_->function : operation.name, operation.sequence,
            group.group().report.name};
  }

  AwaitedOperation marked_check(GroupOperations& group) const {
    const std::string name = call_ && has_certain_name(call_->function) ? call_->function : "";
    AwaitedOperation awaited = marked(group, group.being_checked(name));
    if (awaited.name.empty()) awaited.name = kMonitoredBarrier;
    return awaited;
  }

  std::optional<AwaitedOperation> mark_work(GroupOperations& group, Condition condition) const {
    const auto is_awaited = [&](const GlooWork& work) {
      if (work.operation.state != Operation::State::kPending) return false;
      return condition.owner == Condition::Owner::kWork
                 ? work.address == condition.object
                 : completes(search_.tensors, *layout_, work.address, condition.object);
    };
    if (std::ranges::any_of(group.checks(), is_awaited)) return marked_check(group);
    const auto work = std::ranges::find_if(group.works(), is_awaited);
    if (work == group.works().end()) return std::nullopt;
    AwaitedOperation awaited = marked(group, group.of_work(*work));
    if (awaited.name.empty())
      awaited.name = name_of_work(search_.tensors.rtti().type_of(work->address));
    return awaited;
  }

  std::optional<AwaitedOperation> mark_transfer(GroupOperations& operations, Address buffer) const {
    const Group& group = operations.group();
    if (group.checker && Transport(search_.tensors, *layout_, group.checker).owns(buffer))
      return marked_check(operations);
    if (!group.is_gloo) return std::nullopt;
    const Transport transport(search_.tensors, *layout_, group.backend);
    if (!transport.owns(buffer)) return std::nullopt;

    const bool is_barrier = call_ && call_->function == kMonitoredBarrier;
    // A hook gives the barrier no number, so there it counts as the transfers that it is made of.
    Operation* operation = is_barrier && !operations.is_hooked()
                               ? &operations.monitored_barrier()
                               : awaited_transfer(operations, buffer);
    if (!operation) return std::nullopt;
    // Only the first rank of a monitored_barrier waits with the timeout of the call.
    const bool has_usual_timeout =
        is_barrier ? search_.tensors.memory().read(group.backend, layout_->backend.rank) != 0
                   : !thread_.frames.empty() &&
                         calls_without_arguments(search_.objects.python(), thread_.frames.front());
    if (!operation->issued && has_usual_timeout)
      operation->issued = start_of_wait(search_.process, thread_, transport.timeout());
    return marked(operations, *operation);
  }

  Operation* awaited_transfer(GroupOperations& operations, Address buffer) const {
    const auto work = find_transfer_work(search_.tensors, *layout_, thread_, buffer);
    if (!work) return nullptr;
    Operation transfer{.kind = work->sends ? Operation::Kind::kSend : Operation::Kind::kReceive,
                       .name = work->sends ? "send" : "recv"};
    (work->sends ? transfer.inputs : transfer.outputs) = operand_of(search_.tensors, work->tensor);
    // Once the bytes are on their way, the transport has forgotten the peer and the tag.
    if (call_ && call_->function == transfer.name) {
      transfer.peer = operations.group().global_rank(call_->peer_in_group);
      if (!transfer.peer) transfer.peer = call_->peer;
      transfer.tag = call_->tag;
    }
    return &operations.of_buffer(buffer, std::move(transfer));
  }

  // Such a call usually returns at once. It blocks while the ranks connect, in a barrier, and with
  // TORCH_NCCL_BLOCKING_WAIT.
  std::optional<AwaitedOperation> mark_on_device() const {
    GroupOperations* group = called_group(true);
    if (!group || !call_ || call_->is_async) return std::nullopt;
    const bool blocks = call_->function == "barrier" || contains(call_->function, "object") ||
                        is_in_system_call(search_.process, thread_);
    const std::string name = canonical_name(call_->function);
    const bool is_collective =
        has_certain_name(name) || name == "reduce_scatter" || name == "all_to_all";
    Operation* newest = blocks && is_collective ? group->newest_collective(name) : nullptr;
    if (!newest || (!newest->place.file.empty() && newest->place != place_of(thread_)))
      return std::nullopt;
    return marked(*group, *newest);
  }

  const WaitSearch& search_;
  const RankThread& thread_;
  const Layout* layout_;
  std::optional<Call> call_;
  std::optional<Condition> condition_;
  bool is_over_ = false;
};

// Such as a thread of the autograd engine, or one of gloo's that runs a future's callback.
bool works_for_another(const WaitSearch& search, const RankThread& thread) {
  return !thread.caller_frames.empty() ||
         std::ranges::any_of(search.groups, [&](const GroupOperations& group) {
           return thread.pthread &&
                  std::ranges::count(group.works(), thread.pthread, &GlooWork::pthread) > 0;
         });
}

AwaitedOperation mark_threads(std::vector<ThreadWait>& waits) {
  std::optional<AwaitedOperation> first;
  for (ThreadWait& wait : waits) {
    auto awaited = wait.mark();
    if (!first) first = std::move(awaited);
  }
  for (ThreadWait& wait : waits) {
    if (!first) first = wait.mark_in_backward();
  }
  if (first) return *first;
  for (const ThreadWait& wait : waits) {
    if (AwaitedOperation named = wait.name_only(); !named.name.empty()) return named;
  }
  return {};
}

}  // namespace

AwaitedOperation mark_awaited(const WaitSearch& search, bool waits_for_worker) {
  std::vector<ThreadWait> foreground;
  std::vector<const RankThread*> others;
  // Another thread's wait holds the rank up only if the main thread may be waiting for that thread.
  bool is_main_idle = !waits_for_worker;
  for (const RankThread& thread : search.threads) {
    if (thread.is_main && !sleeps_on_futex(search.process, thread)) is_main_idle = false;
    if (thread.frames.empty() && thread.caller_frames.empty()) continue;
    if (thread.is_main || works_for_another(search, thread)) {
      foreground.emplace_back(search, thread);
    } else {
      others.push_back(&thread);
    }
  }
  AwaitedOperation awaited = mark_threads(foreground);
  if (!awaited.name.empty() || !is_main_idle) return awaited;
  std::vector<ThreadWait> background;
  background.reserve(others.size());
  for (const RankThread* thread : others) background.emplace_back(search, *thread);
  return mark_threads(background);
}

}  // namespace pyext::torch::distributed
