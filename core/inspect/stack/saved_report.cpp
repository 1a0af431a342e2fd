#include "inspect/stack/saved_report.h"

namespace pyext {

bool is_report_only(Target& target) {
  const SavedReport* report = target.saved_report();
  return report && !report->why_no_memory.empty();
}

void require_memory(Target& target) {
  if (!is_report_only(target)) return;
  throw Error("that is not saved: the snapshot has only stacks and findings, as {}.",
              target.saved_report()->why_no_memory);
}

ProcessStacks stacks_in_report(const SavedReport& report, const StackRequest& request) {
  ProcessStacks stacks = report.stacks;
  stacks.findings.clear();
  std::erase_if(stacks.notes, [&](const std::string& note) {
    return std::ranges::count(report.diagnosis_notes, note) > 0;
  });
  if (request.only_thread) {
    std::erase_if(stacks.threads,
                  [&](const ThreadStack& each) { return each.tid != request.only_thread; });
    stacks.suspended.clear();
  }
  return stacks;
}

void add_saved_diagnosis(const SavedReport& report, ProcessStacks& stacks) {
  const ProcessStacks& saved = report.stacks;
  stacks.findings = saved.findings;
  stacks.role = saved.role;
  stacks.death = saved.death;
  stacks.parent = saved.parent;
  stacks.time = saved.time;
  stacks.suspension = saved.suspension;
  std::ranges::copy(report.diagnosis_notes, std::back_inserter(stacks.notes));
  if (const std::optional<Death>& death = saved.death) {
    std::ranges::stable_partition(stacks.threads,
                                  [&](const ThreadStack& each) { return each.tid == death->tid; });
  }
}

void drop_variables(ProcessStacks& stacks) {
  for_each_frame(stacks, [](Frame& frame) {
    if (is_python(frame)) frame.locals.reset();
  });
}

void for_each_frame(ProcessStacks& stacks, const std::function<void(Frame&)>& visit) {
  const auto visit_stack = [&](Stack& stack) {
    std::ranges::for_each(stack.frames, visit);
    if (stack.caller) std::ranges::for_each(stack.caller->frames, visit);
  };
  for (ThreadStack& thread : stacks.threads) {
    visit_stack(thread);
    if (thread.device) visit_stack(*thread.device);
  }
  std::ranges::for_each(stacks.suspended, visit_stack);
}

}  // namespace pyext
