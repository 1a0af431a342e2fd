#include "packs/torch/distributed/command.h"

#include "inspect/report/collectives_json.h"
#include "inspect/stack/saved_report.h"
#include "packs/context.h"
#include "packs/torch/distributed/command_text.h"
#include "packs/torch/distributed/rank_state.h"
#include "packs/torch/identify.h"

namespace pyext::torch::distributed {
namespace {

constexpr int kCollectivesFormat = 1;

std::optional<double> time_of_look(Target& target) {
  const std::optional<Clocks> now = target.clocks();
  return now ? std::optional(now->wall) : std::nullopt;
}

std::string collectives_as_json(int pid, std::optional<double> now, const JobRole& role,
                                const std::vector<std::string>& notes) {
  json::Json groups = json::Json::array();
  if (role.state) {
    for (const ProcessGroup& group : role.state->groups)
      groups.push_back(process_group_json(group));
  }
  return json::dump(
             {{"format", kCollectivesFormat},
              {"pid", pid},
              {"time", json::or_null(now)},
              {"rank", json::or_null(role.rank)},
              {"world_size", json::or_null(role.world_size)},
              {"notes", notes},
              {"groups", std::move(groups)},
              {"how_to_record", json::or_null(role.state ? role.state->how_to_record : "")}}) +
         "\n";
}

// The recorder outlasts destroy_process_group, and Python itself.
void add_former_groups(Stop& stop, Extent extent, JobRole& role, std::vector<std::string>& notes) {
  const Recording recording = read_recorders(stop, extent);
  if (recording.groups.empty()) return;
  role.state = std::make_shared<const RankState>(
      RankState{.groups = {recording.groups.begin(), recording.groups.end()}});
  notes.emplace_back(
      "The process has no process group of its own now. The Flight Recorder remembers these.");
}

void show_collectives(Context& context, const Arguments& arguments) {
  Stop& stop = context.stop();
  Target& target = stop.process().target();
  const bool has_torch = !is_report_only(target) && find_c10(stop.process()) != nullptr;
  ProcessStacks stacks;
  JobRole role;
  std::vector<std::string> notes;
  if (has_torch) {
    stacks = stop.read_stacks({.detail = Detail::kNames, .suspended = Suspended::kNone});
    const Extent extent = arguments.has("all") ? Extent::kAll : Extent::kReport;
    notes = read_role(stop, stacks, extent, role);
    if (!role.state) add_former_groups(stop, extent, role, notes);
  } else if (is_report_only(target)) {
    stacks = target.saved_report()->stacks;
    role = stacks.role;
  }
  const std::optional<double> now = time_of_look(target);
  if (arguments.has("json")) {
    context.print(collectives_as_json(target.info().pid, now, role, notes));
    return;
  }
  for (const std::string& note : notes) context.print(Style::plain(note) + "\n");
  if (role.state && (role.rank || !role.state->groups.empty())) {
    context.print(collectives_as_text(role, now, ShortPaths(stacks), context.style()));
  } else {
    context.print(has_torch || is_report_only(target) ? "The process has no process group.\n"
                                                      : "The process has not loaded torch.\n");
  }
}

}  // namespace

Command collectives_command() {
  return {
      .name = "collectives",
      .summary = "Print this rank's process groups, with their recent and pending collectives.",
      .details =
          "Each operation has its number in the group, its state, its age, its tensors and the\n"
          "line of your code that issued it. The history comes from PyTorch's Flight Recorder.",
      .options = {{"all", 'a', "", "Print every entry that the recorder holds."},
                  {"json", 'j', "", "Print it as JSON."}},
      .run = show_collectives};
}

}  // namespace pyext::torch::distributed
