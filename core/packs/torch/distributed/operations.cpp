#include "packs/torch/distributed/operations.h"

#include <algorithm>

namespace pyext::torch::distributed {
namespace {

constexpr size_t kMostListedWorks = 16;  // as many as a report has of the recorder's
constexpr size_t kMostListedTransfers = 256;

bool is_pending_transfer(const Operation& operation) {
  return operation.kind != Operation::Kind::kCollective &&
         operation.state == Operation::State::kPending;
}

// gloo runs a reduce_scatter as one all_reduce for each tensor.
bool is_part_of_reduce_scatter(const Operation& work, const Operation& entry) {
  return work.name == "all_reduce" && entry.name == "reduce_scatter";
}

// Takes what the recorder knows of a transfer, if all entries that it could be are alike.
void complete_transfer(Operation& transfer, std::span<const Operation> recorded) {
  const Operation* newest = nullptr;
  for (const Operation& entry : recorded) {
    if (!is_pending_transfer(entry) || entry.kind != transfer.kind ||
        (entry.peer && entry.peer != transfer.peer))
      continue;
    if (newest && (newest->place != entry.place || newest->inputs != entry.inputs ||
                   newest->outputs != entry.outputs))
      return;
    newest = &entry;
  }
  if (!newest) return;
  transfer.place = newest->place;
  transfer.issued = newest->issued;
  const std::vector<Operand>& operands = newest->inputs.empty() ? newest->outputs : newest->inputs;
  (transfer.kind == Operation::Kind::kSend ? transfer.inputs : transfer.outputs) = operands;
}

}  // namespace

GroupOperations::GroupOperations(Stop& stop, Tensors& tensors, Group group,
                                 const Recording& recording)
    : stop_(stop),
      tensors_(tensors),
      layout_(distributed_layout(tensors)),
      group_(std::move(group)) {
  if (!group_.backend || !layout_) return;
  ProcessGroup& report = group_.report;
  counted_with_transfers_ = count_with_transfers();
  const auto counters = read_counters(stop, group_.backend, group_.native);
  const auto id = counters ? counters->group_id : std::nullopt;
  if (counters) {
    // NCCL's variants have names of their own. A plugin that is built on gloo keeps its name.
    if (!group_.is_gloo) report.backend = counters->backend;
    report.queues_on_device = counters->queues_on_device;
    report.last_issued = counted_ = counters->last_issued;
    is_idle_ = counters->is_idle;
  }
  is_hooked_ = id && (group_.is_gloo
                          ? !layout_->gloo.status
                          : !tensors.rtti().type_of(group_.backend).is_a("c10d::ProcessGroupNCCL"));
  for (const RecordedGroup& each : recording.groups) {
    const bool is_of_backend =
        each.backend == report.backend || (id && group_.is_gloo && each.backend == "gloo");
    if (!is_of_backend || (id ? each.id != id : each.name != report.name)) continue;
    is_recorded_ = true;
    report.operations = each.operations;
    report.last_issued = std::max(report.last_issued, each.last_issued);
  }
  if (!is_recorded_ && counters) add_counted(*counters);
}

// A device finishes a group's collectives in order.
void GroupOperations::add_counted(const Counters& counters) {
  if (!counters.last_finished || !counters.last_issued) return;
  const uint64_t oldest = *counters.last_finished + 1;
  if (oldest < *counters.last_issued) add_collective({.sequence = oldest});
  if (oldest <= *counters.last_issued)
    add_collective({.name = counters.last_name, .sequence = counters.last_issued});
}

// It reads past the cache, since it is used to see whether the process has run.
std::optional<uint64_t> GroupOperations::count_with_transfers() {
  if (!group_.is_gloo) return std::nullopt;
  return Memory(stop_.process().target())
      .try_read<uint64_t>(layout_->gloo.sequence.in(group_.backend));
}

Operation* GroupOperations::find_collective(std::optional<uint64_t> sequence) {
  std::vector<Operation>& operations = group_.report.operations;
  const auto found = std::ranges::find_if(operations, [&](const Operation& each) {
    return sequence && each.kind == Operation::Kind::kCollective && each.sequence == sequence;
  });
  return found == operations.end() ? nullptr : &*found;
}

Operation& GroupOperations::add_collective(Operation operation) {
  std::vector<Operation>& operations = group_.report.operations;
  group_.report.last_issued = std::max(group_.report.last_issued, operation.sequence);
  const auto later = std::ranges::find_if(operations, [&](const Operation& each) {
    return operation.sequence && each.kind == Operation::Kind::kCollective &&
           each.sequence > operation.sequence;
  });
  return *operations.insert(later, std::move(operation));
}

// The two counts drift apart at a monitored_barrier, at a coalesced reduce_scatter, and at each
// collective of the group's other backend. So this counts back from the newest, and checks.
std::optional<uint64_t> GroupOperations::number_of_hook(const Operation& work) {
  const uint64_t tags = tensors_.memory().read(group_.backend, layout_->gloo.tags);
  const uint64_t last = counted_.value_or(0);
  if (!work.sequence) return std::nullopt;
  const uint64_t number = *work.sequence + last - tags;
  const Operation* entry = find_collective(number);
  if (!entry && tags == last) return number;
  const auto fits = [&](const Operation& each) {
    return each.kind == Operation::Kind::kCollective && each.name == work.name &&
           each.state == Operation::State::kPending;
  };
  if (entry && (fits(*entry) || is_part_of_reduce_scatter(work, *entry))) return number;
  const std::vector<Operation>& entries = group_.report.operations;
  const auto fitting = std::ranges::count_if(entries, fits);
  if (fitting == 1 && works_.size() == 1) return std::ranges::find_if(entries, fits)->sequence;
  const Operation* newest = find_collective(last);
  if (fitting == 0 && newest && is_part_of_reduce_scatter(work, *newest)) return last;
  return std::nullopt;
}

void GroupOperations::add_works(std::span<const RankThread> threads) {
  if (group_.checker) checks_ = read_works(tensors_, *layout_, group_, group_.checker);
  if (!group_.is_gloo) return;
  works_ = read_works(tensors_, *layout_, group_, group_.backend);
  for (size_t i = 0; i < works_.size(); ++i) {
    GlooWork& work = works_[i];
    // The hook describes the call, which can differ from what gloo runs for it.
    if (is_hooked_) {
      work.operation = {.sequence = number_of_hook(work.operation),
                        .state = work.operation.state,
                        .peer = work.operation.peer};
    }
    if (!work.operation.sequence) continue;
    if (i >= kMostListedWorks && !find_collective(work.operation.sequence)) continue;
    Operation& operation = of_work(work);
    const auto runner = std::ranges::find(threads, work.pthread, &RankThread::pthread);
    if (operation.issued || !work.pthread || runner == threads.end()) continue;
    const int64_t own = layout_->async_work.timeout
                            ? tensors_.memory().read(work.address, layout_->async_work.timeout)
                            : 0;
    const int64_t timeout = own > 0 ? own : Transport(tensors_, *layout_, group_.backend).timeout();
    operation.issued = start_of_wait(stop_.process(), *runner, timeout);
  }
}

Operation& GroupOperations::of_work(const GlooWork& work) {
  Operation* entry = find_collective(work.operation.sequence);
  if (!entry) return add_collective(work.operation);
  // The recorder hears of the end later, and a hook can even retire an entry as it is issued.
  if (work.operation.state == Operation::State::kPending || !is_hooked_)
    entry->state = work.operation.state;
  if (!entry->peer) entry->peer = work.operation.peer;
  return *entry;
}

void GroupOperations::add_transfers(Extent extent) {
  if (!group_.is_gloo) return;
  std::vector<Operation>& recorded = group_.report.operations;
  const uint64_t tags = tensors_.memory().read(group_.backend, layout_->gloo.tags);
  // In most groups nothing was ever sent, and the search reads something of each member.
  if (counted_with_transfers_ == tags && !is_hooked_) return;
  for (const Transfer& each : Transport(tensors_, *layout_, group_.backend).transfers()) {
    Operation operation{.kind = each.sends ? Operation::Kind::kSend : Operation::Kind::kReceive,
                        .name = each.sends ? "send" : "recv",
                        .peer = group_.global_rank(each.peer),
                        .tag = each.tag};
    complete_transfer(operation, recorded);
    transfers_.emplace_back(each.buffer, std::move(operation));
  }
  // The recorder takes a transfer to be pending until the program has waited for it.
  if (extent == Extent::kReport) std::erase_if(recorded, is_pending_transfer);
}

Operation& GroupOperations::of_buffer(Address buffer, Operation transfer) {
  const auto found = std::ranges::find(transfers_, buffer, &std::pair<Address, Operation>::first);
  if (found == transfers_.end()) return transfers_.emplace_back(buffer, std::move(transfer)).second;
  Operation& known = found->second;
  if (known.kind == transfer.kind && !(transfer.inputs.empty() && transfer.outputs.empty())) {
    known.inputs = std::move(transfer.inputs);
    known.outputs = std::move(transfer.outputs);
  }
  return known;
}

// A hook has numbered the collective by now, but no backend has.
Operation& GroupOperations::being_checked(std::string name) {
  const auto sequence = counted_ ? std::optional(*counted_ + (is_hooked_ ? 0 : 1)) : std::nullopt;
  Operation* entry = find_collective(sequence);
  if (!entry) return add_collective({.name = std::move(name), .sequence = sequence});
  entry->state = Operation::State::kPending;
  return *entry;
}

// It takes two numbers at once. The first is the one that another rank gives its next collective.
Operation& GroupOperations::monitored_barrier() {
  const uint64_t first = std::max<uint64_t>(counted_.value_or(0), 2) - 1;
  std::erase_if(transfers_, [&](const auto& each) {
    const auto number = static_cast<uint64_t>(each.second.tag.value_or(0)) + 1;
    return number == first || number == first + 1;
  });
  return add_collective({.name = "monitored_barrier", .sequence = first});
}

Operation* GroupOperations::newest_collective(const std::string& name) {
  const std::optional<uint64_t> last = group_.report.last_issued;
  if (last.value_or(0) == 0) return nullptr;
  Operation* entry = find_collective(last);
  // NCCL counts a group's first collective before it connects the ranks, and records it after.
  if (!entry) return last == 1 ? &add_collective({.name = name, .sequence = last}) : nullptr;
  return entry->state == Operation::State::kPending && entry->name == name ? entry : nullptr;
}

bool GroupOperations::has_moved_on() {
  const auto now =
      group_.backend ? read_counters(stop_, group_.backend, group_.native) : std::nullopt;
  if (!now) return false;
  group_.report.last_issued = std::max(group_.report.last_issued, now->last_issued);
  if (now->last_issued != counted_ || count_with_transfers() != counted_with_transfers_)
    return true;
  // The tensors of a work that has ended may have been freed while they were read.
  Memory fresh(stop_.process().target());
  return group_.is_gloo && !runs_the_same(fresh, *layout_, group_.backend, works_);
}

ProcessGroup GroupOperations::finish(bool is_torn) && {
  std::vector<Operation>& operations = group_.report.operations;
  size_t listed = 0;
  for (auto& [buffer, transfer] : transfers_) {
    if (++listed > kMostListedTransfers && !transfer.is_awaited) continue;
    // With all entries, the recorder's own is still there.
    const auto entry = std::ranges::find_if(operations, [&](const Operation& each) {
      return is_pending_transfer(each) && each.kind == transfer.kind && !each.tag && each.issued &&
             each.issued == transfer.issued;
    });
    if (entry == operations.end()) {
      operations.push_back(std::move(transfer));
      continue;
    }
    entry->peer = transfer.peer;
    entry->tag = transfer.tag;
    entry->is_awaited = transfer.is_awaited;
  }
  // What a CUDA graph has captured is recorded, but never given to the watchdog or retired.
  for (Operation& each : operations) {
    if (is_idle_ && each.state == Operation::State::kPending && !each.is_awaited)
      each.state = Operation::State::kFinished;
  }
  if (is_torn) operations.clear();
  return std::move(group_.report);
}

}  // namespace pyext::torch::distributed
