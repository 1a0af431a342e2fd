#include <fmt/ranges.h>

#include <charconv>

#include "frontends/commands/groups.h"
#include "packs/selected_frame.h"
#include "support/text.h"

namespace pyext {
namespace {

using control::RaiseWatch;

constexpr double kUsualSeconds = 5;
constexpr double kMostSeconds = 1e6;
constexpr size_t kUsualResultLength = 4000;
constexpr size_t kLongestResult = 200'000;

void evaluate_python(Context& context, const Arguments& arguments) {
  const control::Uninterrupted uninterrupted;
  if (arguments.operands.empty()) throw Error("give Python code, as in `py-eval len(batch)`.");
  const control::Evaluation::Request request{
      arguments.expression(), evaluation_seconds(arguments),
      std::min(length_option(arguments, kUsualResultLength), kLongestResult)};
  begin_evaluation(context, request);
  context.resume(control::Resume::kStep);
}

RaiseWatch raise_watch_of(const Arguments& arguments) {
  if (arguments.has("uncaught") && arguments.has("all"))
    throw Error("--uncaught covers all code already. Leave out --all.");
  RaiseWatch watch{.pattern = fmt::format("{}", fmt::join(arguments.words(), " ")),
                   .wants_native_frames = !arguments.has("python-only")};
  if (arguments.has("all")) watch.when = RaiseWatch::When::kAnywhere;
  if (arguments.has("uncaught")) watch.when = RaiseWatch::When::kUncaught;
  return watch;
}

void break_on_raise(Context& context, const Arguments& arguments) {
  control::PythonControl& python = context.controller().python();
  control::RaiseTable& table = python.breakpoints().raises();
  if (arguments.has("list")) {
    context.print(table.list());
    return;
  }
  const control::Uninterrupted uninterrupted;
  require_live_python(context);
  context.host().debugger().watch_loads(true);  // This fails before any change, as with no program.
  if (arguments.has("delete")) {
    table.remove(numbers_in(arguments));
  } else {
    const RaiseWatch watch = raise_watch_of(arguments);
    context.print(Style::plain(fmt::format("break-on-raise {}: will stop at {}.", table.add(watch),
                                           watch.description())) +
                  "\n");
  }
  context.controller().change_and_arm([&] { context.print(python.changed(context.host())); },
                                      context.host());
}

}  // namespace

double evaluation_seconds(const Arguments& arguments) {
  if (!arguments.has("timeout")) return kUsualSeconds;
  const std::string& text = arguments.options.at("timeout");
  double seconds = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), seconds).ptr;
  if (end == text.data() + text.size() && seconds >= 0 && seconds <= kMostSeconds) return seconds;
  throw Error("--timeout takes a number of seconds, or 0 for no limit.");
}

void begin_evaluation(Context& context, const control::Evaluation::Request& request) {
  if (!context.debugger() || context.host().is_core())
    throw Error("py-eval runs only at a Python stop of a live program. py-print works here.");
  require_live_python(context);
  const SelectedFrame selected(context);
  const ThreadStack& thread = selected.stacks().threads.front();
  const size_t position = thread.agent ? selected.position() : 0;
  control::Controller& controller = context.controller();
  controller.change_and_arm(
      [&] { controller.python().evaluate(request, thread, position, context.host()); },
      context.host(), false);
}

std::vector<Command> python_stop_commands() {
  return {
      {.name = "py-eval",
       .operands = "CODE",
       .summary = "Run Python in the selected frame, at a Python stop, and print the result.",
       .details = "CODE is an expression, or statements such as `rate = 0.1`. Options come first.",
       .options = {{"timeout", 't', "S",
                    "End it after S seconds, not 5. With 0 there is no limit."},
                   kLengthOption},
       .run = evaluate_python,
       .changes_process = true,
       .takes_source = true},
      {.name = "break-on-raise",
       .operands = "[PATTERN]",
       .summary = "Stop where a Python exception is raised whose type or message matches.",
       .details = "PATTERN is a part of either, in which * and ? are wild, or a base class such as "
                  "OSError.",
       .options = {{"uncaught", 'u', "", "Only if it ends a thread or the program."},
                   {"all", 'a', "", "Also within the standard library, and in libraries' imports."},
                   {"python-only", 'p', "", "Record no native frames, which takes time."},
                   kListOption,
                   kDeleteOption},
       .run = break_on_raise,
       .changes_process = true},
  };
}

}  // namespace pyext
