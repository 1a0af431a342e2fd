#include "packs/torch/distributed/rank_state.h"

#include <algorithm>

#include "packs/torch/distributed/observer.h"
#include "packs/torch/identify.h"
#include "packs/torch/reader.h"
#include "platform/linux/procfs.h"
#include "support/best_effort.h"
#include "support/text.h"

namespace pyext::torch::distributed {
namespace {

// One that gloo, NCCL or the CUDA driver has started.
bool is_thread_of_backend(const ThreadStack& thread) {
  if (thread.name.starts_with("pt_gloo") || thread.name.starts_with("pt_nccl") ||
      thread.name.starts_with("gloo_"))
    return true;
  return std::ranges::any_of(thread.frames, [](const Frame& frame) {
    const std::string_view library = base_name(frame.site->module);
    return frame.site->function.starts_with("c10d::ProcessGroupGloo::runLoop") ||
           frame.site->function.starts_with("c10d::ProcessGroupNCCL") ||
           frame.site->function.starts_with("c10d::nccl2::") || library.starts_with("libnccl.") ||
           library.starts_with("libcuda.");
  });
}

// Without a pause, a thread that is running shows no stack.
bool may_be_of_backend(const ThreadStack& thread) {
  return thread.frames.empty() || is_thread_of_backend(thread);
}

// A fork copies the groups, but none of their threads. A rank may itself have come from a fork, and
// then it has made its groups since.
bool has_inherited_groups(Stop& stop, const ProcessStacks& stacks, const RankState& state) {
  const auto has_threads = [](const ProcessGroup& group) {
    return group.backend == "gloo" || group.backend == "nccl";
  };
  return std::ranges::any_of(state.groups, has_threads) &&
         std::ranges::none_of(stacks.threads,
                              [&](const ThreadStack& thread) {
                                return thread.tid != stacks.pid && may_be_of_backend(thread);
                              }) &&
         stop.process().target().info().is_forked;
}

// In a container, a process knows its children by other ids than pyext does.
int outer_pid(Target& target, int parent, int own) {
  if (own == 0 || target.own_thread_id(parent) == parent) return own;
  for (const int pid : procfs::with_descendants({parent})) {
    if (procfs::innermost_id(pid, pid) == own) return pid;
  }
  return 0;
}

}  // namespace

std::vector<std::string> read_role(Stop& stop, const ProcessStacks& stacks, Extent extent,
                                   JobRole& role) {
  if (!find_c10(stop.process()) || !stop.values().has_python()) return {};
  const std::vector<RankThread> threads = rank_threads(stacks);
  Target& target = stop.process().target();
  Observer& observer = stop.values().reader<Reader>().observer();
  const std::optional<Observation>& in_pause = observer.inspected();
  Observation seen = in_pause && extent == Extent::kReport && !target.stands_still()
                         ? *in_pause
                         : observer.observe(threads, extent);

  const bool has_groups = !seen.state.groups.empty();
  if (!seen.job.empty()) role.job = seen.job;
  if (seen.rank) {
    role.rank = seen.rank;
    role.child_of_rank.reset();
    role.rank_variable.clear();
  }
  if (seen.world_size) role.world_size = seen.world_size;
  if (has_groups && (std::ranges::any_of(threads, runs_loader_worker) ||
                     has_inherited_groups(stop, stacks, seen.state))) {
    if (role.rank) role.child_of_rank = std::exchange(role.rank, std::nullopt);
    return {};
  }
  if (!threads.empty()) {
    best_effort("tell which of the spawned processes it is", seen.notes, [&] {
      if (const auto index = read_spawn_index(Objects(stop.values().types()), threads.front()))
        role.spawn_index = index;
    });
  }
  role.collective = std::move(seen.awaited.name);
  role.sequence = seen.awaited.sequence;
  role.group = std::move(seen.awaited.group);
  if (auto& worker = seen.state.worker) {
    worker->pid = target.answers().ask("outer pid", std::to_string(worker->pid),
                                       [&] { return outer_pid(target, stacks.pid, worker->pid); });
  }
  const bool may_be_rank = role.rank || role.spawn_index;
  if (has_groups || seen.state.rendezvous || (seen.state.worker && may_be_rank))
    role.state = std::make_shared<const RankState>(std::move(seen.state));
  return has_groups || may_be_rank ? std::move(seen.notes) : std::vector<std::string>();
}

}  // namespace pyext::torch::distributed
