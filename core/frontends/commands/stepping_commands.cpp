#include <algorithm>

#include "control/stub.h"
#include "frontends/commands/groups.h"
#include "packs/selected_frame.h"
#include "support/text.h"

namespace pyext {
namespace {

using control::PythonBreakpoint;
using control::StepKind;

void list_breakpoints(Context& context) {
  std::string text;
  for (const PythonBreakpoint& each : context.controller().python().breakpoints().all())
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
    change_breakpoints(python.breakpoints().edit(), arguments, *ignore);
  } else {
    if (arguments.operands.empty()) throw Error("give a place, as in `py-break train.py:30`.");
    PythonBreakpoint added = PythonBreakpoint::parse(arguments.expression());
    added.temporary = arguments.has("temporary");
    added.ignore = *ignore;
    if (arguments.has("log")) added.log = arguments.options.at("log");
    const std::string location = added.location();
    context.print(Style::plain(fmt::format("Python breakpoint {} at {}.",
                                           python.breakpoints().add(std::move(added)), location)) +
                  "\n");
  }
  context.controller().change_and_arm([&] { context.print(python.changed(context.host())); },
                                      context.host());
}

// The position of the frame that a step starts from.
size_t first_frame(StepKind kind, const SelectedFrame& selected, Context& context) {
  if (kind == StepKind::kStep) return 0;
  if (!control::crosses_languages(kind) || selected.is_debuggers_frame())
    return selected.position();
  const Address sp = context.host().debugger().selected_frame();
  const auto found = std::ranges::find_if(
      selected.frames(), [&](const Frame& frame) { return !frame.sp || frame.sp >= sp; });
  return found == selected.frames().end() ? 0
                                          : static_cast<size_t>(found - selected.frames().begin());
}

template <StepKind kKind>
void step(Context& context, const Arguments& /*arguments*/) {
  const control::Uninterrupted uninterrupted;
  require_live_python(context);
  const SelectedFrame selected(context);
  const size_t position = first_frame(kKind, selected, context);
  control::Controller& controller = context.controller();
  controller.python().step_into_libraries(controller.requests().steps_into_libraries);
  controller.change_and_arm(
      [&] {
        context.print(controller.python().step(kKind, selected.stacks().threads.front(), position,
                                               context.host()));
      },
      context.host(), false);
  context.resume(control::Resume::kStep);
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
                   {"log", 'g', "TEXT",
                    "Print TEXT, an f-string such as \"loss {loss:.3f}\", and run on."},
                   kListOption,
                   {"disable", 'x', "", "Disable those with these numbers, or all."},
                   {"enable", 'e', "", "Enable them again."},
                   kDeleteOption},
       .run = python_break,
       .changes_process = true},
      {.name = "py-native-step",
       .summary = "Run to your next line, in Python or native code, entering calls.",
       .details = "It passes through the interpreter, the standard library and binding code.",
       .run = step<StepKind::kStep>,
       .changes_process = true},
      {.name = "py-native-next",
       .summary = "Run to the next line of the selected frame, in Python or native code.",
       .details = "At the end of a function it goes on in your code that called it.",
       .run = step<StepKind::kNext>,
       .changes_process = true},
      {.name = "py-native-finish",
       .summary = "Run until the selected frame has returned to your code, in either language.",
       .run = step<StepKind::kFinish>,
       .changes_process = true},
      {.name = "py-step",
       .summary = "Run to the next Python line, in whatever function.",
       .run = step<StepKind::kPythonStep>,
       .changes_process = true},
      {.name = "py-next",
       .summary = "Run to the next line of the selected Python frame, or of its caller.",
       .details = "It stays with a coroutine across an await.",
       .run = step<StepKind::kPythonNext>,
       .changes_process = true},
      {.name = "py-finish",
       .summary = "Run until the selected frame, Python or native, is back in its Python caller.",
       .run = step<StepKind::kPythonFinish>,
       .changes_process = true},
      {.name = "step-native",
       .summary = "From a Python line, run into the native function that it calls, past the glue.",
       .details = "If the line calls none, it stops at the next line.",
       .run = step<StepKind::kIntoNative>,
       .changes_process = true},
  };
}

}  // namespace pyext
