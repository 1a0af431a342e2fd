#include "packs/cuda/commands.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/report/stack_text.h"
#include "packs/cuda/launch_watches.h"
#include "packs/printing.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

void show_history(Context& context, const std::vector<int>& numbers) {
  const std::deque<RecordedLaunch>& launches =
      context.controller().watches<LaunchWatches>().launches();
  if (launches.empty())
    throw Error("no launch has been recorded. `break-on-launch --log` starts that.");
  for (const int number : numbers) {
    const auto found =
        std::ranges::find(launches, static_cast<uint64_t>(number), &RecordedLaunch::number);
    if (found == launches.end())
      throw Error("launch {} is not among those kept. See `break-on-launch --history`.", number);
    ProcessStacks stacks;
    stacks.threads = {found->host};
    context.print(context.style().heading(found->summary()) + "\n" +
                  stacks_as_text(stacks, {context.style()}));
  }
  if (!numbers.empty()) return;
  for (const RecordedLaunch& each : launches) {
    const std::string line = each.python_line();
    print_line(context, each.summary() + (line.empty() ? "" : ", from " + line));
  }
}

void break_on_launch(Context& context, const Arguments& arguments) {
  auto& watches = context.controller().watches<LaunchWatches>();
  if (arguments.has("delete")) {
    watches.patterns().remove(numbers_in(arguments));
  } else if (arguments.has("list")) {
    context.print(watches.patterns().list());
  } else if (arguments.has("history")) {
    show_history(context, numbers_in(arguments));
  } else {
    context.host().debugger().watch_loads(
        true);  // This fails before any change, as with no program.
    const std::string pattern = fmt::format("{}", fmt::join(arguments.words(), " "));
    const bool records = arguments.has("log");
    context.print(
        Style::plain(fmt::format("break-on-launch {}: will {} each launch{}.",
                                 watches.add(pattern, records), records ? "record" : "stop at",
                                 pattern.empty() ? "" : " of a kernel whose name has " + pattern)) +
        "\n");
  }
  context.controller().arm(context.host());
}

}  // namespace

std::vector<Command> commands() {
  return {
      {.name = "break-on-launch",
       .operands = "[PATTERN]",
       .summary = "Stop where the host launches a CUDA kernel whose name matches.",
       .details = "PATTERN is a part of the name, in which * and ? are wild. The launch of a\n"
                  "CUDA graph matches if a kernel that was captured into it does.",
       .options = {{"log", 'g', "", "Only record the launches, the last 1,000, and run on."},
                   {"history", 'y', "",
                    "List those recorded, or show the stacks of those with these numbers."},
                   kListOption,
                   kDeleteOption},
       .run = break_on_launch},
  };
}

}  // namespace pyext::cuda
