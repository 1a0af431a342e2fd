#include "inspect/snapshot/without_values.h"

#include "inspect/report/crash_signature.h"
#include "inspect/stack/saved_report.h"
#include "support/text.h"

namespace pyext::snapshot {
namespace {

// The cause and the remedy of these are made of numbers and the names of code alone. A kind that is
// not listed loses its sentences, so a new one gives nothing away.
constexpr auto kKindsWithoutValues = std::to_array<std::string_view>(
    {"after_finalization", "deadlock", "division_by_zero", "division_overflow", "duplicate_runtime",
     "exit", "floating_point_trap", "freed_callback", "illegal_instruction", "no_gil",
     "null_pointer", "out_of_memory", "stack_overflow", "wild_pointer"});
constexpr auto kFactsWithoutValues =
    std::to_array<std::string_view>({"api", "function", "library", "node", "other_library",
                                     "pattern", "runtime", "symbol", "tool", "type"});
// The evidence of the other deadlocks can name a pipe, a locked file or a command.
constexpr auto kPatternsWithoutValues = std::to_array<std::string_view>(
    {"cycle", "await_cycle", "lost_owner", "no_thread_can_run", "gil", "own_pool"});

std::string_view text_fact(const Finding& finding, const std::string& name) {
  const auto found = finding.facts.find(name);
  const auto* text =
      found == finding.facts.end() ? nullptr : std::get_if<std::string>(&found->second);
  return text ? std::string_view(*text) : std::string_view();
}

void remove_values(Finding& finding) {
  std::erase_if(finding.facts, [](const auto& fact) {
    return std::holds_alternative<std::string>(fact.second) &&
           std::ranges::count(kFactsWithoutValues, fact.first) == 0;
  });
  const bool is_deadlock = finding.kind == "deadlock";
  if (is_deadlock && finding.pids.empty() &&
      std::ranges::count(kPatternsWithoutValues, text_fact(finding, "pattern")) > 0)
    return;
  finding.evidence.clear();
  if (!is_deadlock && std::ranges::count(kKindsWithoutValues, finding.kind) > 0) return;
  const std::string_view detail = text_fact(finding, is_deadlock ? "pattern" : "type");
  finding.cause =
      fmt::format("A finding of the kind {}{}. Its text was not saved, as it can quote values.",
                  finding.kind, detail.empty() ? "" : fmt::format(" ({})", detail));
  finding.remedy.clear();
}

}  // namespace

ProcessStacks without_values(ProcessStacks stacks) {
  for_each_frame(stacks, [](Frame& frame) { frame.locals.reset(); });
  stacks.command.clear();
  stacks.role.task.clear();
  if (stacks.death) stacks.death->sender_name.clear();  // It is a command line.
  // It is a port, or else a path. `pyext merge` only compares it.
  if (std::string& job = stacks.role.job; !job.empty() && !parse_unsigned(job))
    job = stable_digest(job);
  for (Finding& finding : stacks.findings) remove_values(finding);
  // Notes can name files that the program had open, and quote what could not be decoded.
  stacks.notes = {"This snapshot was saved without values."};
  for (ThreadStack& thread : stacks.threads) thread.notes.clear();
  for (SuspendedStack& each : stacks.suspended) each.notes.clear();
  return stacks;
}

}  // namespace pyext::snapshot
