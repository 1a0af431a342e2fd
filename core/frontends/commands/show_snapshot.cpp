#include "frontends/commands/show_snapshot.h"

#include "apps/save/destination.h"
#include "inspect/diagnose/diagnose.h"
#include "inspect/snapshot/saved_target.h"
#include "support/text.h"

namespace pyext {
namespace {

void keep_process(snapshot::Snapshot& snapshot, int pid) {
  constexpr size_t kMostListedPids = 20;
  std::vector<std::string> pids;
  pids.reserve(snapshot.processes.size());
  for (const snapshot::SavedProcess& each : snapshot.processes)
    pids.push_back(std::to_string(each.info.pid));
  std::erase_if(snapshot.processes, [&](const auto& each) { return each.info.pid != pid; });
  if (snapshot.processes.empty())
    throw Error("the snapshot has no process {}, only {}.", pid, list_some(pids, kMostListedPids));
  snapshot.is_job = false;
  snapshot.unreadable.clear();
}

// The saved report is what the user saw, so it stands unless it lacks the variables that are
// wanted.
ProcessStacks saved_stacks(const snapshot::SavedProcess& process, const InspectOptions& options) {
  const SavedReport& report = process.report;
  if (options.locals && options.locals_length() != report.locals_length &&
      report.why_no_memory.empty()) {
    snapshot::SavedTarget target(process);
    BinaryCache binaries;
    return diagnose::examine(target, binaries, options.detail(), options.length);
  }
  ProcessStacks stacks = report.stacks;
  if (!options.locals) drop_variables(stacks);
  if (options.locals && !report.locals_length)
    stacks.notes.push_back(
        fmt::format("Its variables were not saved, as {}.", report.why_no_memory));
  return stacks;
}

void run_on_saved(const snapshot::SavedProcess& process, const InspectOptions& options,
                  const Output& output, const Remark& remark) {
  snapshot::SavedTarget target(process);
  BinaryCache binaries;
  Program program(target, binaries);
  constexpr std::string_view kHowToSaveMore =
      "Next time, give this command after -x beside --save, or try --save-up-to.";
  print_process_heading(process.info.pid, options, output);
  try {
    run_command_lines(program, options, output);
  } catch (const Error& error) {
    if (!target.take_miss()) throw;
    const std::string_view reason = error.what();
    throw Error("{}{} The snapshot lacks data that this needs. {}", reason,
                reason.ends_with('.') ? "" : ".", kHowToSaveMore);
  }
  if (target.take_miss())
    remark(fmt::format("some of what that reads was not saved. {}", kHowToSaveMore));
}

}  // namespace

void show_snapshot(snapshot::Snapshot snapshot, int pid, InspectOptions options,
                   const Output& output, const Remark& remark) {
  if (pid != 0) keep_process(snapshot, pid);
  options.as_job = snapshot.is_job || (snapshot.processes.size() > 1 && !options.commands.empty());
  options.hang_seconds = snapshot.hang_seconds;
  std::vector<ProcessStacks> stacks;
  for (const snapshot::SavedProcess& each : snapshot.processes) {
    if (options.commands.empty()) {
      stacks.push_back(saved_stacks(each, options));
      if (options.full && !each.report.has_all_lines && each.report.why_no_memory.empty())
        stacks.back().notes.emplace_back(
            "It was saved without --full, so folded frames lack their lines and inlined calls.");
    } else if (!options.as_job || !each.report.stacks.python_version.empty()) {
      run_on_saved(each, options, output, remark);
    }
  }
  if (options.commands.empty())
    print_stacks(std::move(stacks), snapshot.unreadable, options, output);
  if (options.saves()) remark(save::store(std::move(snapshot), options.save));
}

}  // namespace pyext
