#include "inspect/diagnose/diagnose.h"

#include "inspect/diagnose/crash.h"
#include "inspect/diagnose/deadlock.h"
#include "inspect/diagnose/job_role.h"
#include "inspect/values/program.h"
#include "platform/memory/omitted_reads.h"
#include "support/best_effort.h"

namespace pyext::diagnose {
namespace {

// A live process has run since its stacks were read, and locks may have changed hands. The pause
// stays short for all that have no deadlock if only a suspicion is checked within one.
std::vector<Finding> confirmed_deadlocks(Stop& stop, const ProcessStacks& stacks,
                                         std::vector<std::string>& notes) {
  Target& target = stop.process().target();
  std::vector<Finding> suspected = find_deadlocks(stop, stacks, notes);
  if (suspected.empty() || target.stands_still()) return suspected;
  std::vector<Finding> deadlocks;
  target.while_stopped([&] {
    deadlocks = find_deadlocks(stop, stop.read_stacks({std::nullopt, Detail::kNames}), notes);
  });
  std::erase_if(deadlocks, [&](const Finding& each) {
    return std::ranges::none_of(suspected, [&](const Finding& other) {
      return std::ranges::is_permutation(each.tids, other.tids);
    });
  });
  return deadlocks;
}

}  // namespace

void complete(Stop& stop, ProcessStacks& stacks) {
  const OmittedReads omitted;
  Diagnosis diagnosis;
  std::vector<std::string>& notes = diagnosis.notes;
  diagnosis.role = read_role(stop, notes);
  diagnosis.findings = explain_crash(stop, stacks, notes);
  for (const Knowledge* pack : pack_knowledge()) {
    if (pack->diagnose) pack->run_step(notes, [&] { pack->diagnose(stop, stacks, diagnosis); });
  }
  stacks.role = std::move(diagnosis.role);
  stacks.findings = std::move(diagnosis.findings);
  best_effort("look for a deadlock", notes, [&] {
    std::ranges::move(confirmed_deadlocks(stop, stacks, notes),
                      std::back_inserter(stacks.findings));
  });
  if (!stacks.findings.empty() && !omitted.note().empty()) notes.push_back(omitted.note());
  std::ranges::move(notes, std::back_inserter(stacks.notes));
}

void complete_job(std::vector<ProcessStacks>& processes) {
  const auto lacks_python = [](const ProcessStacks& each) { return each.python_version.empty(); };
  if (!std::ranges::all_of(processes, lacks_python)) std::erase_if(processes, lacks_python);
  settle_ranks(processes);
}

ProcessStacks examine(Target& target, BinaryCache& binaries, Detail detail,
                      std::optional<size_t> locals_length) {
  Program program(target, binaries);
  Stop& stop = program.stop();
  ProcessStacks stacks = stop.read_stacks({std::nullopt, detail}, locals_length);
  complete(stop, stacks);
  return stacks;
}

}  // namespace pyext::diagnose
