#include "inspect/diagnose/job_role.h"

#include <algorithm>
#include <array>

#include "inspect/cpython/presence.h"
#include "inspect/diagnose/death.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/symbols/loader.h"
#include "inspect/target/live_process.h"
#include "platform/linux/procfs.h"
#include "support/best_effort.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

struct Launcher {
  std::string_view rank;
  std::string_view size;
  bool starts_tasks = true;
};

constexpr std::string_view kLocalRank = "LOCAL_RANK";
constexpr std::string_view kSlurmRank = "SLURM_PROCID";

// Each may be started by one further down.
constexpr auto kLaunchers =
    std::to_array<Launcher>({{"RANK", "WORLD_SIZE", false},
                             {kLocalRank, "WORLD_SIZE", false},
                             {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                             {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
                             {"PMI_RANK", "PMI_SIZE"},
                             {kSlurmRank, "SLURM_NTASKS"},
                             {"PMIX_RANK", "PMIX_SIZE"}});

class LaunchVariables {
 public:
  explicit LaunchVariables(std::map<std::string, std::string> variables)
      : variables_(std::move(variables)) {}

  JobRole role() const {
    JobRole role = role_from(false);
    if (!role.rank) role = role_from(true);
    // A script may copy the numbers of its task into these.
    const auto size = number("WORLD_SIZE");
    if (size && number(kLocalRank) && number("NODE_RANK") && !number("RANK") &&
        role.world_size != size)
      role = role_on_node();
    if (const auto port = number("MASTER_PORT")) role.job = std::to_string(*port);
    return role;
  }

 private:
  std::optional<int> number(std::string_view name) const {
    const auto found = variables_.find(std::string(name));
    const auto value = found == variables_.end() ? std::nullopt : parse_unsigned(found->second);
    return value && *value < INT32_MAX ? std::optional(static_cast<int>(*value)) : std::nullopt;
  }

  JobRole role_from(bool tasks) const {
    for (const auto& [rank, size, starts_tasks] : kLaunchers) {
      if (starts_tasks != tasks || rank == kLocalRank || !number(rank)) continue;
      // A batch script and the shell of salloc have the variable too, but are no task of a step.
      if (rank == kSlurmRank && number("SLURM_JOB_ID") && !number("SLURM_STEP_ID")) continue;
      return {number(rank), number(size), std::string(rank)};
    }
    return {};
  }

  // Lightning gives only the number of the node and the rank within it. The first process of a
  // node starts the others.
  JobRole role_on_node() const {
    const int local = number(kLocalRank).value_or(0);
    const int64_t node = number("NODE_RANK").value_or(0);
    const auto each_node = number("LOCAL_WORLD_SIZE");
    JobRole role{.world_size = number("WORLD_SIZE"), .rank_variable = std::string(kLocalRank)};
    const int64_t rank = (node * each_node.value_or(0)) + local;
    if ((node == 0 || each_node) && rank < role.world_size) {
      role.rank = static_cast<int>(rank);
    } else if (local > 0) {
      role.spawn_index = local;
    }
    return role;
  }

  std::map<std::string, std::string> variables_;
};

bool has_own_frame(const ProcessStacks& stacks, std::string_view function, std::string_view file) {
  return std::ranges::any_of(stacks.threads, [&](const ThreadStack& thread) {
    return own_python_frame(thread, function, file) != nullptr;
  });
}

bool serves_multiprocessing(const ProcessStacks& stacks) {
  const auto runs_main = [&](std::string_view file) {
    return std::ranges::any_of(stacks.threads, [&](const ThreadStack& thread) {
      return python_frame(thread, "main", file) &&
             !python_frame(thread, "_serve_one", "multiprocessing/forkserver.py");
    });
  };
  return runs_main("multiprocessing/resource_tracker.py") ||
         runs_main("multiprocessing/forkserver.py");
}

bool may_be_started_by_multiprocessing(int pid) {
  const std::string command = procfs::command_line(pid);
  return procfs::is_forked(pid) || contains(command, "multiprocessing");
}

// Whether the nearest Python process above has the same variable, with the same value.
bool is_inherited(const JobRole& role, int parent) {
  constexpr int kMostWrappers = 8;
  BinaryCache binaries;
  try {
    for (int i = 0; i < kMostWrappers && parent != 0; ++i) {
      LiveProcess target(parent);
      Process process(target, binaries);
      const JobRole above = LaunchVariables(read_environment(process)).role();
      if (above.rank != role.rank || above.rank_variable != role.rank_variable ||
          above.world_size != role.world_size)
        return false;
      if (cpython::has_python(process)) return true;
      parent = procfs::number(parent, parent, "PPid");
    }
  } catch (const Error& error) {
    log::debug("cannot read the environment of process {}: {}", parent, error.what());
  }
  return false;
}

}  // namespace

JobRole read_role(Stop& stop, std::vector<std::string>& notes) {
  JobRole role;
  best_effort("be sure of the rank", notes, [&] {
    std::string problem;
    role = LaunchVariables(read_environment(stop.process(), &problem)).role();
    if (!problem.empty()) throw Error("a part of the environment is {}", problem);
  });
  return role;
}

bool is_rank(const ProcessStacks& stacks) {
  const JobRole& role = stacks.role;
  return role.rank && (role.rank_variable.empty() || !is_inherited(role, stacks.parent));
}

void settle_own_rank(Stop& stop, ProcessStacks& stacks) {
  JobRole& role = stacks.role;
  if (!role.rank || role.rank_variable.empty() || !role.collective.empty()) return;
  if (serves_multiprocessing(stacks)) {
    role = {.rank_variable = role.rank_variable};
    return;
  }
  const bool is_worker = has_own_frame(stacks, "_bootstrap", "multiprocessing/process.py");
  if (!is_worker && !stop.process().target().info().is_forked) return;
  // A program sets the other variables for itself, but never those of a task.
  const bool is_task = is_task_variable(role.rank_variable);
  if (!(is_worker && is_task) && !is_inherited(role, stacks.parent)) return;
  // If a task has started the parent as one of several ranks, the task's number is not the
  // parent's.
  const bool is_parents =
      !is_task || (stacks.parent != 0 && !may_be_started_by_multiprocessing(stacks.parent));
  if (is_parents && !role.spawn_index) {
    role.child_of_rank = role.rank;
  } else {
    role.world_size.reset();
  }
  role.rank.reset();
}

bool is_task_variable(std::string_view variable) {
  const auto* found = std::ranges::find(kLaunchers, variable, &Launcher::rank);
  return found != kLaunchers.end() && found->starts_tasks;
}

bool is_within(std::string_view variable, std::string_view outer) {
  return std::ranges::find(kLaunchers, variable, &Launcher::rank) <=
         std::ranges::find(kLaunchers, outer, &Launcher::rank);
}

}  // namespace pyext::diagnose
