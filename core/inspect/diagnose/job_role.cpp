#include "inspect/diagnose/job_role.h"

#include <algorithm>
#include <array>
#include <set>

#include "inspect/symbols/loader.h"
#include "platform/linux/procfs.h"
#include "support/best_effort.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

struct Launcher {
  const char* rank;
  const char* size;
};

// Each may be started by one further down.
constexpr auto kLaunchers =
    std::to_array<Launcher>({{"RANK", "WORLD_SIZE"},
                             {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                             {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
                             {"PMI_RANK", "PMI_SIZE"},
                             {"SLURM_PROCID", "SLURM_NTASKS"},
                             {"PMIX_RANK", "PMIX_SIZE"}});

void read_rank(Process& process, JobRole& role) {
  std::string problem;
  const auto variables = read_environment(process, &problem);
  const auto number = [&](const char* name) -> std::optional<int> {
    const auto found = variables.find(name);
    const auto value = found == variables.end() ? std::nullopt : parse_unsigned(found->second);
    return value && *value < INT32_MAX ? std::optional(static_cast<int>(*value)) : std::nullopt;
  };
  for (const auto& [rank, size] : kLaunchers) {
    if (!number(rank)) continue;
    role = {number(rank), number(size), rank};
    break;
  }
  if (!problem.empty()) throw Error("a part of the environment is {}", problem);
}

}  // namespace

JobRole read_role(Stop& stop, std::vector<std::string>& notes) {
  JobRole role;
  best_effort("be sure of the rank", notes, [&] { read_rank(stop.process(), role); });
  return role;
}

void settle_ranks(std::span<ProcessStacks> processes) {
  std::map<int, JobRole> inherited;
  for (const ProcessStacks& process : processes) inherited[process.pid] = process.role;
  std::set<int> launchers;
  for (ProcessStacks& process : processes) {
    JobRole& role = process.role;
    const auto parent = inherited.find(procfs::number(process.pid, process.pid, "PPid"));
    if (!role.rank || parent == inherited.end() || !parent->second.rank) continue;
    if (parent->second.rank_variable != role.rank_variable || parent->second.rank != role.rank) {
      launchers.insert(parent->first);
    } else if (role.collective.empty()) {
      role.child_of_rank = std::exchange(role.rank, std::nullopt);
    }
  }
  for (ProcessStacks& process : processes) {
    if (launchers.contains(process.pid) && process.role.collective.empty()) process.role = {};
  }
}

}  // namespace pyext::diagnose
