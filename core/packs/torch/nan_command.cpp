#include "packs/torch/nan_command.h"

#include "packs/context.h"
#include "packs/printing.h"
#include "packs/torch/nan_event.h"

namespace pyext::torch {
namespace {

constexpr std::string_view kBreakOnNan = "break-on-nan";
// tests/bench/nans.py measures it.
constexpr std::string_view kCostOfNanChecks =
    "It checks each operator, for about 16 microseconds and a pass over the result.\n"
    "On a CPU, a training step takes 1.2 to 4 times as long. On a GPU, each check waits for it.\n";

control::AgentWatch::Report report_of_nan(std::string_view text, Stop& stop,
                                          const ThreadStack& thread) {
  const NanEvent event = read_nan_event(text, stop, thread);
  return {nan_heading(event), nan_details(event)};
}

void break_on_nan(Context& context, const Arguments& arguments) {
  control::PythonControl& python = context.controller().python();
  control::AgentWatches& watches = python.breakpoints().agent_watches();
  if (arguments.has("list")) {
    context.print(watches.list(kBreakOnNan));
    return;
  }
  if (!arguments.has("delete") && !arguments.operands.empty())
    throw Error("break-on-nan takes numbers only after --delete. It checks every operator.");
  const control::Uninterrupted uninterrupted;
  require_live_python(context);
  context.host().debugger().watch_loads(true);  // This fails before any change, as with no program.
  if (arguments.has("delete")) {
    watches.remove(kBreakOnNan, numbers_in(arguments));
  } else {
    const bool with_inf = arguments.has("inf");
    const std::string description = fmt::format("each operator or backward node that makes a NaN{}",
                                                with_inf ? " or an infinity" : "");
    const int number = watches.add({.command = kBreakOnNan,
                                    .description = description,
                                    .module = "torch_agent.nans",
                                    .library = "torch",
                                    .options = fmt::format("'inf':{:d}", with_inf),
                                    .read = report_of_nan});
    context.print(fmt::format("{} {}: will stop at {}.\n{}", kBreakOnNan, number, description,
                              kCostOfNanChecks));
  }
  context.controller().change_and_arm([&] { context.print(python.changed(context.host())); },
                                      context.host());
}

}  // namespace

Command break_on_nan_command() {
  return {.name = kBreakOnNan,
          .operands = "[NUMBER...]",
          .summary = "Stop at the PyTorch operator or backward node that makes a NaN.",
          .details =
              "That is one whose result has a NaN where its inputs had none. Uninitialized "
              "memory and a NaN that is filled in on purpose do not stop it. The check runs "
              "in the program, on any device, and slows each operator.",
          .options = {{"inf", 'i', "", "Also where one makes an infinity."},
                      kListOption,
                      kDeleteOption},
          .run = break_on_nan,
          .changes_process = true};
}

}  // namespace pyext::torch
