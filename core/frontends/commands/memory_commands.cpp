#include <chrono>

#include "frontends/commands/groups.h"
#include "inspect/cpython/dicts.h"
#include "inspect/cpython/interpreters.h"
#include "inspect/report/memory_report.h"
#include "inspect/values/parts.h"
#include "packs/expression.h"
#include "packs/progress.h"
#include "packs/scopes.h"
#include "platform/linux/memory_limits.h"
#include "support/text.h"

namespace pyext {
namespace {

size_t top_option(const Arguments& arguments) {
  constexpr size_t kUsual = 10;
  const auto given = arguments.options.find("top");
  if (given == arguments.options.end()) return kUsual;
  const auto count = parse_unsigned(given->second);
  if (!count || *count == 0 || *count > heap::kMostHolders)
    throw Error("--top takes a number from 1 to {}, not \"{}\".", heap::kMostHolders,
                given->second);
  return *count;
}

// A module need not have been imported by any frame, and __main__ may have no frame left.
std::optional<ValueContent> value_in_modules(Values& values, const Path& path) {
  const cpython::Python& python = values.types().python();
  for (const cpython::Interpreter& each : cpython::read_runtime(python).interpreters) {
    const cpython::Object main = cpython::find_module(python, each.address, "__main__");
    cpython::Object found = main ? values.types().own_attribute(main, path.name) : main;
    if (!found) found = cpython::find_module(python, each.address, path.name);
    if (found) return follow(values, found, path);
  }
  return std::nullopt;
}

ValueContent evaluate_for_memory(Context& context, const std::string& expression) {
  Values& values = context.stop().values();
  const size_t end_of_name = std::min(expression.find_first_of(".["), expression.size());
  if (const auto address = as_address(expression.substr(0, end_of_name))) {
    Path path = parse_path("_" + expression.substr(end_of_name));
    path.name = expression.substr(0, end_of_name);
    values.types().of(cpython::Object(*address));  // which throws if it is no object
    return follow(values, cpython::Object(*address), path);
  }
  // The report names variables of all frames and threads.
  if (auto result = open_scopes(context).evaluate(expression)) return std::move(result->value);
  const Path path = parse_path(expression);
  if (auto value = value_in_modules(values, path)) return std::move(*value);
  throw Error(
      "'{}' is no module, and no variable of a running frame. Give the value's address, as "
      "py-memory --json shows it.",
      path.name);
}

// A gradient need not be a Python object, but the tensor that has it knows where it is.
Address subject_of(Context& context, const std::string& expression) {
  constexpr std::string_view kGradient = ".grad";
  const ValueContent value = evaluate_for_memory(context, expression);
  if (const auto* object = std::get_if<cpython::Object>(&value)) return *object;
  if (expression.ends_with(kGradient)) {
    const auto owner = view_in(
        context.stop().values(),
        evaluate_for_memory(context, expression.substr(0, expression.size() - kGradient.size())));
    if (owner && owner->grad) return owner->grad.address;
  }
  throw Error("{} is only a view that pyext made, and holds nothing. Give the whole array.",
              expression);
}

void print_memory(Context& context, const Arguments& arguments) {
  const auto start = std::chrono::steady_clock::now();
  Stop& stop = context.stop();
  Target& target = stop.process().target();
  if (target.saved_report())
    throw Error("a snapshot holds too little of the heap for that. Use the process, or a core.");
  // A debugger has stopped its process anyway.
  const bool pauses = !context.debugger() && !target.identity().empty() && target.stands_still();
  const auto pause = [&] {
    const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start;
    return pauses ? std::optional(passed.count()) : std::nullopt;
  };
  const std::string expression = arguments.expression();
  const size_t top = top_option(arguments);
  const bool as_json = arguments.has("json");
  std::string text;
  {
    ProgressLine progress(context.output());
    // If pyext reached a limit that it shares with the process, the kernel would kill the process.
    const heap::SurveyOptions options{
        .holders = top, .room = free_memory() / 2, .progress = progress.counter("object")};
    if (expression.empty()) {
      const heap::Survey survey = heap::take_survey(stop, options);
      text = as_json
                 ? memory_as_json(survey, target.info().pid, pause())
                 : memory_as_text(survey, arguments.has("top") ? top : 5, pause(), context.style());
    } else {
      const heap::ValueSurvey survey =
          heap::survey_value(stop, subject_of(context, expression), expression, options);
      text = as_json ? memory_as_json(survey, target.info().pid, pause())
                     : memory_as_text(survey, pause(), context.style());
    }
  }
  context.print(text);
}

}  // namespace

std::vector<Command> memory_commands() {
  return {{.name = "py-memory",
           .operands = "[EXPR]",
           .summary = "Print what holds the process's memory, or how much one value holds.",
           .details =
               "Splits the memory into tensors, arrays, Python objects by type and the rest, and\n"
               "names the largest holders by their variables. With EXPR, which is as for py-print\n"
               "or an address, says how much that value holds and who refers to it.\n"
               "pyext reads memory and runs no code, so this works on a core too.",
           .options = {{"top", 't', "N", "List N holders and N types."},
                       {"json", 'j', "", "Print the report as JSON, with all types."}},
           .run = print_memory}};
}

}  // namespace pyext
