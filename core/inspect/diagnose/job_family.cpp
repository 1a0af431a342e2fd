#include "inspect/diagnose/job_family.h"

#include <algorithm>
#include <map>
#include <set>

#include "inspect/diagnose/job_role.h"
#include "platform/linux/procfs.h"

namespace pyext::diagnose {
namespace {

struct Relative {
  ProcessStacks* process = nullptr;
  std::vector<ProcessStacks*> ancestors;  // the nearest first
};

bool is_sure_rank(const JobRole& role) {
  return role.rank && (role.rank_variable.empty() || !role.collective.empty());
}

bool is_python_process(const ProcessStacks& process) {
  return !process.python_version.empty();
}

// One rank may start the others of its job, as Lightning's first does.
bool are_peers(const JobRole& one, const JobRole& other) {
  return one.rank != other.rank && one.world_size && one.world_size == other.world_size &&
         !is_task_variable(one.rank_variable) && !is_task_variable(other.rank_variable);
}

// Whether the rank `below` is not merely a copy of a variable that `above` has.
bool has_rank_of_its_own(const JobRole& below, const JobRole& above) {
  if (is_sure_rank(below)) return true;
  return below.rank_variable == above.rank_variable
             ? below.rank != above.rank
             : is_within(below.rank_variable, above.rank_variable);
}

void take_rank(JobRole& role) {
  role.rank.reset();
  role.world_size.reset();
  role.child_of_rank.reset();
  role.job.clear();
}

// Ancestors come before their descendants. Processes that were not read may stand between them.
std::vector<Relative> relatives_of(std::span<ProcessStacks> processes) {
  constexpr int kDeepest = 64;
  std::map<int, ProcessStacks*> by_pid;
  for (ProcessStacks& process : processes) by_pid[process.pid] = &process;
  std::map<int, int> other_parents;
  std::vector<Relative> relatives;
  for (ProcessStacks& process : processes) {
    Relative& relative = relatives.emplace_back(&process);
    for (int pid = process.parent, depth = 0; pid != 0 && depth < kDeepest; ++depth) {
      if (const auto found = by_pid.find(pid); found != by_pid.end()) {
        relative.ancestors.push_back(found->second);
        pid = found->second->parent;
        continue;
      }
      const auto [parent, is_new] = other_parents.try_emplace(pid);
      if (is_new) parent->second = procfs::number(pid, pid, "PPid");
      pid = parent->second;
    }
  }
  std::ranges::stable_sort(relatives, {},
                           [](const Relative& each) { return each.ancestors.size(); });
  return relatives;
}

// For processes that one parent has started together. One that has not joined its job yet gets the
// rank that follows from its number, if the others agree on how.
void number_siblings(const std::vector<JobRole*>& siblings) {
  const JobRole* model = nullptr;
  std::set<int> taken;
  const auto offset = [](const JobRole& role) {
    return role.rank.value_or(0) - role.spawn_index.value_or(0);
  };
  for (const JobRole* role : siblings) {
    if (!role->rank) continue;
    if (model && (offset(*role) != offset(*model) || role->world_size != model->world_size)) return;
    model = role;
    taken.insert(*role->rank);
  }
  if (!model || !model->world_size) return;
  // A single rank shows no rule, unless these processes are the whole job.
  if (taken.size() == 1 &&
      (offset(*model) != 0 || std::cmp_not_equal(siblings.size(), *model->world_size)))
    return;
  for (JobRole* role : siblings) {
    const int64_t rank = int64_t{offset(*model)} + role->spawn_index.value_or(0);
    if (role->rank || rank < 0 || rank >= *model->world_size ||
        !taken.insert(static_cast<int>(rank)).second)
      continue;
    role->rank = static_cast<int>(rank);
    role->world_size = model->world_size;
    role->job = model->job;
    role->rank_variable.clear();
  }
}

void number_spawned(std::span<ProcessStacks> processes) {
  std::map<int, std::vector<JobRole*>> by_parent;
  for (ProcessStacks& process : processes) {
    if (process.role.spawn_index && !process.role.child_of_rank && process.parent != 0)
      by_parent[process.parent].push_back(&process.role);
  }
  for (const auto& [parent, siblings] : by_parent) number_siblings(siblings);
}

void find_launchers(const std::vector<Relative>& relatives) {
  std::set<JobRole*> launchers;
  for (const auto& [process, ancestors] : relatives) {
    const JobRole& role = process->role;
    if (!role.rank) continue;
    for (ProcessStacks* above : ancestors) {
      if (!above->role.rank || is_sure_rank(above->role)) continue;
      const bool is_wrapper = !is_python_process(*above) && is_python_process(*process);
      if (is_wrapper || (has_rank_of_its_own(role, above->role) && !are_peers(role, above->role)))
        launchers.insert(&above->role);
    }
  }
  for (JobRole* role : launchers) take_rank(*role);
}

// Its ancestors have been settled.
void settle_descendant(const Relative& relative) {
  JobRole& role = relative.process->role;
  const bool has_variable = !role.rank_variable.empty();
  if (is_sure_rank(role) || (role.child_of_rank && !has_variable)) return;
  for (const ProcessStacks* process : relative.ancestors) {
    const JobRole& above = process->role;
    // A shell may be the wrapper of a peer.
    if (!above.rank && !is_python_process(*process)) continue;
    if (above.rank || above.child_of_rank) {
      if (role.rank && above.rank && are_peers(role, above)) return;
      // A peer too, whose rank is not known yet.
      if (!role.rank && role.spawn_index && role.spawn_index != above.spawn_index &&
          role.world_size && role.world_size == above.world_size)
        return;
      role.rank.reset();
      role.child_of_rank = above.rank ? above.rank : above.child_of_rank;
      role.world_size = above.world_size;
      role.job = above.job;
      return;
    }
    // A launcher's helpers have its variable.
    if (has_variable && above.rank_variable == role.rank_variable &&
        (!role.rank || is_task_variable(role.rank_variable))) {
      take_rank(role);
      return;
    }
  }
}

}  // namespace

void settle_ranks(std::span<ProcessStacks> processes) {
  const auto has_role = [](const ProcessStacks& each) {
    return each.role.rank || each.role.child_of_rank;
  };
  if (std::ranges::none_of(processes, has_role)) return;
  number_spawned(processes);
  const std::vector<Relative> relatives = relatives_of(processes);
  find_launchers(relatives);
  for (const Relative& relative : relatives) settle_descendant(relative);
}

}  // namespace pyext::diagnose
