#include "packs/asyncio/command.h"

#include <algorithm>
#include <set>

#include "inspect/report/stack_json.h"
#include "inspect/report/stack_text.h"
#include "inspect/stack/saved_report.h"
#include "packs/asyncio/reader.h"
#include "packs/context.h"

namespace pyext::asyncio {
namespace {

bool starts_a_task(const Frame& frame) {
  return !frame.site->annotation("task").empty() || !frame.site->annotation("greenlet").empty();
}

// Leaves only the Python frames of what the threads run at this moment.
// They keep their numbers, for py-frame.
void keep_running_tasks(ProcessStacks& stacks) {
  std::set<int> with_suspended;
  for (const SuspendedStack& each : stacks.suspended) with_suspended.insert(each.tid);
  for (ThreadStack& thread : stacks.threads) {
    std::vector<Frame>& frames = thread.frames;
    while (!frames.empty() && !starts_a_task(frames.back())) frames.pop_back();
    std::erase_if(frames, [](const Frame& frame) { return !is_python(frame); });
    thread.unplaced = 0;
    thread.notes.clear();
    thread.caller.reset();
    thread.device.reset();
  }
  std::erase_if(stacks.threads, [&](const ThreadStack& thread) {
    return thread.frames.empty() && !with_suspended.contains(thread.tid);
  });
}

void print_tasks(Context& context, const Arguments& arguments) {
  Stop& stop = context.stop();
  const bool has_memory = !is_report_only(stop.process().target());
  if (has_memory) {
    const std::optional<cpython::Python>& python = stop.installation().python;
    if (python && python->layout.minor < 8) throw Error("py-tasks needs Python 3.8 or later.");
  }
  ProcessStacks stacks = stop.read_stacks(
      {.selected_thread = context.selected_thread(), .suspended = Suspended::kWithAllVariables},
      arguments.has("locals") ? std::optional(kListedLength) : std::nullopt);
  keep_running_tasks(stacks);
  if (has_memory) stacks.findings = stop.values().reader<Reader>().deadlocks();
  if (arguments.has("json")) {
    context.print(stacks_as_json({&stacks, 1}));
    return;
  }
  context.print(stacks_as_text(stacks, {context.style(),
                                        arguments.has("full"),
                                        false,
                                        {arguments.values("fold"), arguments.values("keep")}}));
  if (stacks.threads.empty() && stacks.suspended.empty())
    context.print("pyext finds no asyncio tasks and no greenlets.\n");
}

}  // namespace

Command tasks_command() {
  return {.name = "py-tasks",
          .summary = "Print the asyncio tasks and greenlets, and what they wait for.",
          .details =
              "Shows each thread's running task, and below it the suspended ones with their\n"
              "chains of awaits, innermost frame first. Tasks that are alike are grouped.",
          .options = {{"locals", 'l', "", "Show the variables of each frame."},
                      {"full", 'f', "", "Fold and group nothing."},
                      kFoldOption,
                      kKeepOption,
                      {"json", 'j', "", "Print the report as JSON."}},
          .run = print_tasks};
}

}  // namespace pyext::asyncio
