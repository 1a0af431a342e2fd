#include <algorithm>

#include "control/stub.h"
#include "frontends/commands/groups.h"
#include "packs/selected_frame.h"
#include "support/text.h"

namespace pyext {
namespace {

using control::PythonBreakpoint;
using control::StepMode;

void require_live_python(Context& context) {
  control::Host& host = context.host();
  if (host.has_process() && host.is_core())
    throw Error("a core file cannot run. Start the program instead.");
  if (const std::string why = control::why_no_stub(host.architecture()); !why.empty())
    throw Error(why);
  if (!host.has_process()) return;
  const cpython::Installation& installation = host.stop().installation();
  if (installation.version && !installation.python) throw Error(installation.problem);
}

void list_breakpoints(Context& context) {
  std::string text;
  for (const PythonBreakpoint& each : context.controller().python().breakpoints())
    text += Style::plain(each.summary()) + "\n";
  context.print(text.empty()
                    ? "There are no Python breakpoints. Set one, as in `py-break train.py:30`.\n"
                    : text);
}

void change_breakpoints(std::vector<PythonBreakpoint>& all, const Arguments& arguments,
                        uint64_t ignore) {
  const std::vector<int> numbers = numbers_in(arguments);
  for (const int number : numbers) {
    if (std::ranges::count(all, number, &PythonBreakpoint::number) == 0)
      throw Error("there is no Python breakpoint {}. See `py-break --list`.", number);
  }
  const auto chosen = [&](const PythonBreakpoint& each) {
    return numbers.empty() || std::ranges::count(numbers, each.number) > 0;
  };
  if (arguments.has("delete")) std::erase_if(all, chosen);
  for (PythonBreakpoint& each : all) {
    if (!chosen(each)) continue;
    each.enabled = arguments.has("enable") || (each.enabled && !arguments.has("disable"));
    if (arguments.has("ignore")) each.ignore = ignore;
  }
}

void python_break(Context& context, const Arguments& arguments) {
  control::PythonControl& python = context.controller().python();
  if (arguments.has("list") || (arguments.operands.empty() && arguments.options.empty())) {
    list_breakpoints(context);
    return;
  }
  const control::Uninterrupted uninterrupted;
  require_live_python(context);
  const auto ignore = arguments.has("ignore") ? parse_unsigned(arguments.options.at("ignore")) : 0;
  if (!ignore) throw Error("--ignore takes a count.");
  context.host().debugger().watch_loads(true);  // This fails before any change, as with no program.
  if (arguments.has("delete") || arguments.has("enable") || arguments.has("disable") ||
      (arguments.has("ignore") && parse_unsigned(arguments.expression()))) {
    change_breakpoints(python.breakpoints(), arguments, *ignore);
  } else {
    if (arguments.operands.empty()) throw Error("give a place, as in `py-break train.py:30`.");
    PythonBreakpoint added = PythonBreakpoint::parse(arguments.expression());
    added.temporary = arguments.has("temporary");
    added.ignore = *ignore;
    const std::string location = added.location();
    context.print(Style::plain(fmt::format("Python breakpoint {} at {}.",
                                           python.add(std::move(added)), location)) +
                  "\n");
  }
  context.controller().change_and_arm([&] { context.print(python.changed(context.host())); },
                                      context.host());
}

template <StepMode kMode>
void python_step(Context& context, const Arguments& /*arguments*/) {
  const control::Uninterrupted uninterrupted;
  require_live_python(context);
  const SelectedFrame selected(context);
  control::Controller& controller = context.controller();
  controller.change_and_arm(
      [&] {
        context.print(controller.python().step(kMode, selected.stacks().threads.front(),
                                               selected.position(), context.host()));
      },
      context.host());
  context.resume(kMode == StepMode::kNative ? control::Resume::kRun : control::Resume::kContinue);
}

}  // namespace

std::vector<Command> stepping_commands() {
  return {
      {.name = "py-break",
       .operands = "[LOCATION [if CONDITION]]",
       .summary = "Stop at a line or function of Python code, in any thread.",
       .details = "LOCATION is FILE:LINE or MODULE.FUNCTION, and is pending until that code runs. "
                  "CONDITION is\n"
                  "a Python expression, which the program evaluates. Alone, it lists them.",
       .options = {{"temporary", 't', "", "Delete it at its first stop."},
                   {"ignore", 'i', "N",
                    "Pass it N times first. With a number for LOCATION, change that one."},
                   kListOption,
                   {"disable", 'x', "", "Disable those with these numbers, or all."},
                   {"enable", 'e', "", "Enable them again."},
                   kDeleteOption},
       .run = python_break,
       .changes_process = true},
      {.name = "py-step",
       .summary = "Run to the next Python line, in whatever function.",
       .run = python_step<StepMode::kStep>,
       .changes_process = true},
      {.name = "py-next",
       .summary = "Run to the next line of the selected Python frame, or of its caller.",
       .details = "It stays with a coroutine across an await.",
       .run = python_step<StepMode::kNext>,
       .changes_process = true},
      {.name = "py-finish",
       .summary = "Run until the selected frame, Python or native, is back in its Python caller.",
       .run = python_step<StepMode::kFinish>,
       .changes_process = true},
      {.name = "step-native",
       .summary = "From a Python line, run into the native function that it calls, past the glue.",
       .details = "If the line calls none, it stops at the next line.",
       .run = python_step<StepMode::kNative>,
       .changes_process = true},
  };
}

}  // namespace pyext
