#include "packs/cuda/commands.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "inspect/report/paths.h"
#include "inspect/report/stack_text.h"
#include "packs/cuda/launch_watches.h"
#include "platform/runtime/names.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

// The user's own innermost line, or else any.
std::string python_line(const ThreadStack& thread) {
  const Site* found = nullptr;
  for (const Frame& frame : thread.frames) {
    if (frame.python && (!found || (library_path(found->file) && !library_path(frame.site->file))))
      found = frame.site.get();
  }
  return found ? fmt::format(", from {}:{}", base_name(found->file), found->line) : "";
}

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
  for (const RecordedLaunch& each : launches)
    context.print(Style::plain(each.summary() + python_line(each.host)) + "\n");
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

void add_device_stack(Context& context, ProcessStacks& stacks) {
  const auto focus = context.stop().process().target().device_focus();
  if (!focus || focus->frames.empty()) return;
  DeviceStack device{{}, focus->block, focus->thread};
  for (const DeviceFocus::Frame& each : focus->frames) {
    Site site{.kind = FrameKind::kDevice,
              .function = short_name(each.function),
              .file = each.file,
              .line = each.line,
              .symbol = each.function};
    device.frames.push_back({.site = std::make_shared<const Site>(std::move(site)),
                             .pc = each.pc,
                             .number = device.frames.size()});
  }
  const RecordedLaunch* launch = context.controller().watches<LaunchWatches>().latest_of(
      focus->frames.back().function, stacks.pid);
  const int tid =
      launch && stacks.threads.size() > 1 ? launch->host.tid : context.selected_thread();
  const auto host = std::ranges::find(stacks.threads, tid, &ThreadStack::tid);
  if (host != stacks.threads.end()) std::rotate(stacks.threads.begin(), host, host + 1);
  if (launch) {
    device.launch = launch->number;
    stacks.threads.front() = launch->host;
  }
  ThreadStack& thread = stacks.threads.front();
  if (context.stop().process().target().modules().empty()) {
    stacks.notes.clear();
    thread.notes = {
        "A GPU's dump holds no host stack. For the Python frames, open it together with the "
        "process's core file: target core CORE DUMP"};
  }
  thread.device = std::move(device);
}

std::vector<Command> commands() {
  return {
      {.name = "break-on-launch",
       .operands = "[PATTERN]",
       .summary = "Stop where the host launches a CUDA kernel whose name matches.",
       .details = "PATTERN is a part of the name, in which * and ? are wild.",
       .options = {{"log", 'g', "", "Only record the launches, the last 1,000, and run on."},
                   {"history", 'y', "",
                    "List those recorded, or show the stacks of those with these numbers."},
                   kListOption,
                   kDeleteOption},
       .run = break_on_launch},
  };
}

}  // namespace pyext::cuda
