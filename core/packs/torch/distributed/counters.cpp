#include "packs/torch/distributed/counters.h"

#include <utility>

#include "packs/torch/distributed/recorder.h"
#include "packs/torch/distributed/recorder_instances.h"
#include "platform/runtime/libstdcxx_deque.h"
#include "platform/runtime/libstdcxx_tree.h"
#include "platform/runtime/rtti.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::torch::distributed {
namespace {

class CounterReader {
 public:
  CounterReader(Target& target, const Layout& layout) : memory_(target), layout_(layout) {}

  std::optional<Counters> read(Remote<c10d::Backend> backend, Remote<c10d::ProcessGroup> group) {
    const DynamicType type = Rtti(memory_).type_of(backend);
    if (type.is_a("c10d::ProcessGroupNCCL")) return of_nccl(backend);
    Counters counters;
    if (type.is_a("c10d::ProcessGroupGloo")) {
      counters = of_gloo(backend);
      if (layout_.gloo.status) return counters;  // It records for itself.
    } else if (type.name.starts_with("c10d::nccl2::ProcessGroupNCCL")) {
      // Its own counter includes sends and receives, and so differs between ranks that agree.
      counters = {.backend = "nccl", .queues_on_device = true};
    } else {
      return std::nullopt;
    }
    if (const Remote<c10d::Hook> hook = hook_of(group)) {
      counters.last_issued = memory_.read(hook, layout_.hook.sequence);
      counters.group_id = memory_.read(hook, layout_.hook.group_id);
    }
    return counters;
  }

 private:
  std::string last_name(Remote<c10d::Status> status) {
    constexpr size_t kLongestName = 64;
    return canonical_name(
        memory_.read_string(memory_.read(status, layout_.status.enqueued_name), kLongestName));
  }

  // Its other counter, seq_, includes sends and receives.
  Counters of_gloo(Remote<c10d::Backend> backend) {
    Counters counters{.backend = "gloo", .last_issued = memory_.read(backend, layout_.gloo.tags)};
    if (!layout_.gloo.status) return counters;
    counters.group_id = memory_.read(backend, layout_.gloo.group_id);
    const Remote<c10d::Status> status = memory_.read(backend, layout_.gloo.status);
    // They differ after a send or a receive, or a monitored_barrier, which the status leaves out.
    const auto enqueued = static_cast<uint64_t>(memory_.read(status, layout_.status.enqueued));
    if (enqueued == counters.last_issued &&
        enqueued == memory_.read(backend, layout_.gloo.sequence))
      counters.last_name = last_name(status);
    return counters;
  }

  Counters of_nccl(Remote<c10d::Backend> backend) {
    Counters counters{.backend = "nccl", .queues_on_device = true};
    if (!layout_.nccl.sequence) return counters;
    const uint64_t issued = memory_.read(backend, layout_.nccl.sequence);
    counters.last_issued = issued;
    if (layout_.nccl.group_id) counters.group_id = memory_.read(backend, layout_.nccl.group_id);
    // The status mixes the numbers of collectives with those of sends and receives. It also leaves
    // out what a CUDA graph has captured.
    const Remote<c10d::Status> status = memory_.read(backend, layout_.nccl.status);
    if (memory_.read(backend, layout_.nccl.p2p_sequence) != 0) return counters;
    const int64_t enqueued = memory_.read(status, layout_.status.enqueued);
    counters.is_idle = enqueued > 0 && enqueued == memory_.read(status, layout_.status.completed);
    if (std::cmp_not_equal(enqueued, issued)) return counters;
    const int64_t finished = std::max<int64_t>(memory_.read(status, layout_.status.completed), 0);
    counters.last_finished = std::min(static_cast<uint64_t>(finished), issued);
    counters.last_name = last_name(status);
    return counters;
  }

  // The group holds a std::function, whose first word points to a std::weak_ptr to the hook.
  Remote<c10d::Hook> hook_of(Remote<c10d::ProcessGroup> group) {
    constexpr size_t kMostHooks = 64;
    if (!group || !layout_.hook.callbacks) return {};
    // The hooks are in a std::unordered_map, or in newer releases a std::map.
    const Address map = layout_.hook.callbacks.in(group);
    for (const Address item :
         libstdcxx::is_hash_table(memory_, map)
             ? memory_.read<libstdcxx::HashTable>(map).items(memory_, kMostHooks)
             : memory_.read<libstdcxx::Tree>(map).items(memory_, kMostHooks)) {
      const auto pointer =
          memory_.try_read<libstdcxx::SharedPointer>(memory_.read<Address>(item + kWord));
      if (!pointer || !pointer->is_alive(memory_) ||
          !contains(Rtti(memory_).type_of(pointer->control).name, "c10d::FlightRecorderHook")) {
        continue;
      }
      const Remote<c10d::Hook> hook(pointer->object);
      if (memory_.read(hook, layout_.hook.group) == group) return hook;
    }
    return {};
  }

  Memory memory_;  // The process's own cache may hold older numbers.
  const Layout& layout_;
};

}  // namespace

std::optional<Counters> read_counters(Stop& stop, Remote<c10d::Backend> backend,
                                      Remote<c10d::ProcessGroup> group) {
  const torch::Layout* layout = layout_with_distributed(stop);
  if (!layout) return std::nullopt;
  try {
    return CounterReader(stop.process().target(), distributed_part(*layout)).read(backend, group);
  } catch (const ReadError& error) {
    log::failure("read the counters of a process group", error);
    return std::nullopt;
  }
}

std::string how_to_record(Stop& stop, std::string_view backend) {
  const torch::Layout* whole = layout_with_distributed(stop);
  if (!whole) {
    return "pyext has no layout of this torch's Flight Recorder. Make one with "
           "`pyext layout PYTHON`.";
  }
  const Layout& layout = distributed_part(*whole);
  if (backend == "gloo" && !layout.recorder.serves_gloo) {
    return "For the history of gloo's collectives, use torch 2.8 or later, and start the job with "
           "TORCH_FR_BUFFER_SIZE=2000.";
  }
  if (backend != "gloo" && backend != "nccl") return "";
  const RecorderInstances recorders = find_recorders(stop.process(), layout);
  if (!recorders.has_symbols)
    return "pyext cannot find the Flight Recorder, because torch's libraries are stripped.";
  if (!recorders.on.empty()) return "";
  return fmt::format(
      "The Flight Recorder is off. For the history of collectives, start the job with {}=2000.",
      layout.recorder.serves_gloo ? "TORCH_FR_BUFFER_SIZE" : "TORCH_NCCL_TRACE_BUFFER_SIZE");
}

}  // namespace pyext::torch::distributed
