#include "packs/torch/distributed/launchers.h"

#include <algorithm>
#include <array>

#include "inspect/diagnose/death.h"
#include "inspect/diagnose/evidence.h"

namespace pyext::torch {
namespace {

struct LauncherFrame {
  std::string_view function;
  std::string_view file;
};

constexpr auto kLauncherFrames =
    std::to_array<LauncherFrame>({{"main", "torch/distributed/run.py"},
                                  {"launch_agent", "torch/distributed/launcher/api.py"},
                                  {"start_processes", "torch/multiprocessing/spawn.py"},
                                  {"join", "torch/multiprocessing/spawn.py"},
                                  {"launch_command", "accelerate/commands/launch.py"}});

}  // namespace

void take_rank_from_launcher(const ProcessStacks& stacks, JobRole& role) {
  if (!role.rank || role.rank_variable.empty()) return;
  const auto launches = [](const ThreadStack& thread) {
    return std::ranges::any_of(kLauncherFrames, [&](const LauncherFrame& each) {
      return diagnose::own_python_frame(thread, each.function, each.file) != nullptr;
    });
  };
  if (std::ranges::any_of(stacks.threads, launches)) role = {.rank_variable = role.rank_variable};
}

bool is_group_thread(std::string_view name) {
  return name == "pt_gloo_runloop" || name == "pt_nccl_watchdg";
}

bool serves_group(const ThreadStack& thread) {
  return is_group_thread(thread.name) ||
         diagnose::native_frame(thread, "c10d::ProcessGroupGloo::runLoop") != nullptr;
}

bool destroys_group(const ThreadStack& thread) {
  return diagnose::native_frame(thread, "c10d::ProcessGroupGloo::~ProcessGroupGloo") != nullptr;
}

}  // namespace pyext::torch
