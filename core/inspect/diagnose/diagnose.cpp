#include "inspect/diagnose/diagnose.h"

#include <set>

#include "inspect/diagnose/crash.h"
#include "inspect/diagnose/hangs/deadlock.h"
#include "inspect/diagnose/hangs/job_deadlock.h"
#include "inspect/diagnose/hangs/lost_threads.h"
#include "inspect/diagnose/job_family.h"
#include "inspect/diagnose/job_role.h"
#include "inspect/diagnose/live_state.h"
#include "inspect/stack/saved_report.h"
#include "inspect/target/live_process.h"
#include "inspect/values/program.h"
#include "inspect/values/short_pause.h"
#include "platform/memory/omitted_reads.h"
#include "support/best_effort.h"

namespace pyext::diagnose {

void complete(Stop& stop, ProcessStacks& stacks) {
  if (const SavedReport* saved = stop.process().target().saved_report()) {
    add_saved_diagnosis(*saved, stacks);
    return;
  }
  const OmittedReads omitted;
  Diagnosis diagnosis;
  std::vector<std::string>& notes = diagnosis.notes;
  diagnosis.role = read_role(stop, notes);
  diagnosis.findings = explain_crash(stop, stacks, notes);
  for (const Knowledge* pack : pack_knowledge()) {
    if (pack->diagnose) pack->run_step(notes, [&] { pack->diagnose(stop, stacks, diagnosis); });
  }
  stacks.role = std::move(diagnosis.role);
  settle_own_rank(stop, stacks);
  stacks.findings = std::move(diagnosis.findings);
  best_effort("look for a deadlock", notes, [&] { add_deadlocks(stop, stacks, notes); });
  if (!stacks.findings.empty() && !omitted.note().empty()) notes.push_back(omitted.note());
  if (!notes.empty() && !stop.process().target().stands_still() &&
      procfs::process_of(stacks.pid) == 0)
    notes = {"The process ended just after its stacks were read."};
  std::ranges::move(notes, std::back_inserter(stacks.notes));
}

void complete_job(std::vector<ProcessStacks>& processes, const KernelWaits& kernel) {
  std::map<int, int> parents;
  std::set<int> pythons;
  for (const ProcessStacks& process : processes) {
    parents[process.pid] = process.parent;
    if (!process.python_version.empty()) pythons.insert(process.pid);
  }
  std::erase_if(processes, [&](const ProcessStacks& process) {
    int pid = process.pid;
    for (size_t steps = 0;
         steps < parents.size() && parents.contains(pid) && !pythons.contains(pid); ++steps)
      pid = parents[pid];
    return !pythons.empty() && !pythons.contains(pid);
  });
  settle_ranks(processes);
  for (ProcessStacks& child : processes) {
    const auto parent = std::ranges::find(processes, parents[child.pid], &ProcessStacks::pid);
    if (parent != processes.end() && procfs::is_forked(child.pid))
      explain_lost_threads(*parent, child);
  }
  add_job_deadlocks(processes, kernel);
}

ProcessStacks examine(Target& target, BinaryCache& binaries, Detail detail,
                      std::optional<size_t> locals_length) {
  auto* live = dynamic_cast<LiveProcess*>(&target);
  std::optional<LiveState> state;
  if (live) state.emplace(live->pid());
  const auto completed = [&](Program& program, ProcessStacks stacks) {
    if (state) state->add_to(stacks);
    complete(program.stop(), stacks);
    return stacks;
  };
  if (live && live->resumes_after_pause()) {
    MomentCopy copy(*live);
    Program program(copy, binaries);
    if (auto stacks = read_stacks_from_copy(program, copy, detail, locals_length))
      return completed(program, std::move(*stacks));
  }
  Program program(target, binaries);
  return completed(program, program.stop().read_stacks({.detail = detail}, locals_length));
}

}  // namespace pyext::diagnose
