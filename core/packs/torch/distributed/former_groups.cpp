#include "packs/torch/distributed/former_groups.h"

#include <algorithm>
#include <set>

#include "inspect/diagnose/evidence.h"
#include "packs/torch/distributed/counters.h"
#include "packs/torch/distributed/operations.h"
#include "packs/torch/reader.h"

namespace pyext::torch::distributed {
namespace {

constexpr size_t kLongestFormerName = 256;
constexpr size_t kMostWordsOfMethod = 1024;

// A method keeps `this` in its own frame, or in a register that the functions above it have saved.
std::set<Address> backends_in_use(Tensors& tensors, const ProcessStacks& stacks) {
  std::set<Address> backends;
  for (const ThreadStack& thread : stacks.threads) {
    const Frame* frame = diagnose::native_frame(thread, "c10d::ProcessGroupGloo::runLoop");
    if (!frame) frame = diagnose::native_frame(thread, "c10d::ProcessGroupGloo::~ProcessGroupGloo");
    if (!frame || frame == &thread.frames.back()) continue;
    for (const Address word :
         tensors.memory().words({thread.frames.front().sp, frame[1].sp}, kMostWordsOfMethod)) {
      if (tensors.rtti().type_of(word).is_a("c10d::ProcessGroupGloo")) backends.insert(word);
    }
  }
  return backends;
}

// For a group in which gloo runs nothing any more. From torch 2.16, the entry of a collective that
// has timed out stays pending.
void end_operations(ProcessGroup& group) {
  for (Operation& each : group.operations) {
    if (each.state == Operation::State::kPending) each.state = Operation::State::kFinished;
  }
}

ProcessGroup group_of_backend(Stop& stop, Tensors& tensors, Group group,
                              const Recording& recording) {
  GroupOperations operations(stop, tensors, std::move(group), recording);
  const bool is_idle = std::ranges::none_of(
      read_works(tensors, *distributed_layout(tensors), operations.group(),
                 operations.group().backend),
      [](const GlooWork& work) { return work.operation.state == Operation::State::kPending; });
  if (!operations.is_recorded()) operations.add_works({});
  const auto counters = read_counters(stop, operations.group().backend);
  ProcessGroup report = std::move(operations).finish(false);
  if (is_idle) end_operations(report);
  if (report.operations.empty() && counters && counters->last_issued > 0U) {
    report.operations.push_back({.name = counters->last_name,
                                 .sequence = counters->last_issued,
                                 .state = Operation::State::kFinished});
  }
  return report;
}

}  // namespace

void read_former_groups(Stop& stop, const ProcessStacks& stacks, JobRole& role) {
  Tensors& tensors = stop.values().reader<Reader>().tensors();
  const std::set<Address> backends = backends_in_use(tensors, stacks);
  // A forked child has a copy of its parent's recorder.
  if (backends.empty() && (!role.rank || stop.process().target().info().is_forked)) return;
  const Layout* layout = distributed_layout(tensors);
  if (!layout) return;
  Memory& memory = tensors.memory();
  const Recording recording = read_recorders(stop, Extent::kReport);
  RankState state;
  for (const Address address : backends) {
    const Remote<c10d::Backend> backend(address);
    const auto text = [&](auto field) {
      return memory.read_string(memory.read(backend, field), kLongestFormerName);
    };
    Group group{.report = {.name = text(layout->backend.name), .backend = "gloo"},
                .global_ranks = std::make_shared<const std::vector<int>>(),
                .backend = backend,
                .is_gloo = true};
    if (group.report.name.empty()) continue;
    if (text(layout->backend.description) == "default_pg") {
      role.rank = memory.read(backend, layout->backend.rank);
      role.world_size = memory.read(backend, layout->backend.size);
      role.rank_variable.clear();
    }
    state.groups.push_back(group_of_backend(stop, tensors, std::move(group), recording));
  }
  std::vector<RecordedGroup> recorded = recording.groups;
  std::ranges::sort(recorded, std::greater(), &RecordedGroup::id);
  for (RecordedGroup& each : recorded) {
    const auto is_namesake = [&](const ProcessGroup& known) {
      return known.name == each.name && known.backend == each.backend;
    };
    each.members = {};
    if (!each.queues_on_device) end_operations(each);
    if (std::ranges::none_of(state.groups, is_namesake)) state.groups.push_back(each);
  }
  if (role.rank && !state.groups.empty())
    role.state = std::make_shared<const RankState>(std::move(state));
}

}  // namespace pyext::torch::distributed
