#include "packs/torch/distributed/observer.h"

#include <algorithm>

#include "support/best_effort.h"
#include "support/log.h"

namespace pyext::torch::distributed {

Observer::Observer(Values& values, Tensors& tensors)
    : stop_(values.process()),
      objects_(values.types()),
      tensors_(tensors),
      world_(objects_, tensors) {}

bool Observer::has_groups() {
  try {
    return world_.has_groups();
  } catch (const ReadError& error) {
    log::failure("tell whether torch.distributed is in use", error);
    return false;
  }
}

int Observer::pid() {
  if (pid_ == 0) pid_ = stop_.process().target().info().pid;
  return pid_;
}

void Observer::inspect(const Capture& capture) {
  inspected_.reset();
  counts_before_stacks_ = last_counts_;
  inspected_ = observe(rank_threads(capture, pid()), Extent::kReport);
}

void Observer::add_rendezvous(std::span<const RankThread> threads, Observation& seen) {
  for (const RankThread& thread : threads) {
    auto making = read_making(objects_, tensors_, thread);
    if (!making) continue;
    if (!seen.rank) {
      seen.rank = making->rank;
      seen.world_size = making->world_size;
      seen.job = std::move(making->job);
    }
    const Rendezvous& call = making->rendezvous;
    // A rank that is no member only passes through, and so does one that has yet to name the group.
    const bool is_member = !seen.rank || call.members.empty() || call.members.contains(*seen.rank);
    if (!is_member || call.group.empty() ||
        !(making->waits_for_members || is_in_system_call(stop_.process(), thread)))
      return;
    if (seen.awaited.name.empty() || !seen.awaited.sequence)
      seen.awaited = {.name = call.function, .group = call.group};
    seen.state.rendezvous = call;
    return;
  }
}

Observation Observer::observe(std::span<const RankThread> threads, Extent extent) {
  Observation seen;
  const auto step = [&](std::string_view what, const std::function<void()>& read) {
    best_effort(what, seen.notes, read);
  };
  if (!threads.empty() && threads.front().is_main) {
    step("tell which DataLoader worker it waits for",
         [&] { seen.state.worker = read_awaited_worker(objects_, threads.front()); });
  }
  World world;
  if (has_groups()) step("read the process groups", [&] { world = world_.read(); });
  seen.rank = world.rank;
  seen.world_size = world.size;
  seen.job = world.job;

  const bool runs_on = !stop_.process().target().stands_still();
  std::vector<GroupOperations> groups;
  if (!world.groups.empty()) {
    const Recording recording = read_recorders(stop_, extent);
    for (Group& group : world.groups)
      groups.emplace_back(stop_, tensors_, std::move(group), recording);
    std::ranges::transform(groups, std::back_inserter(last_counts_.emplace()),
                           &GroupOperations::counts);
    const bool has_old_stacks =
        runs_on && counts_before_stacks_ && counts_before_stacks_ != last_counts_;
    // All that follows must be read between the two looks at the counters.
    if (runs_on) stop_.process().memory().forget();
    step("tell which collective it waits in", [&] {
      for (GroupOperations& group : groups) {
        group.add_works(threads);
        group.add_transfers(extent);
      }
      seen.awaited =
          mark_awaited({stop_.process(), objects_, tensors_, threads, groups, has_old_stacks},
                       seen.state.worker.has_value());
    });
  }
  step("tell whether it is making a process group", [&] { add_rendezvous(threads, seen); });

  bool is_torn = false;
  step("tell whether it has run on", [&] {
    for (GroupOperations& group : groups) is_torn = (runs_on && group.has_moved_on()) || is_torn;
  });
  if (is_torn) {
    seen.awaited.sequence.reset();
    seen.state.rendezvous.reset();
    seen.state.worker.reset();
    seen.notes.clear();
  }
  for (GroupOperations& group : groups) {
    if (!group.is_recorded() && seen.state.how_to_record.empty())
      seen.state.how_to_record = how_to_record(stop_, group.group().report.backend);
    seen.state.groups.push_back(std::move(group).finish(is_torn));
  }
  return seen;
}

}  // namespace pyext::torch::distributed
