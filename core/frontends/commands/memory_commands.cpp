#include <chrono>

#include "frontends/commands/groups.h"
#include "frontends/commands/place_expressions.h"
#include "inspect/report/memory_report.h"
#include "inspect/values/parts.h"
#include "inspect/values/path.h"
#include "packs/progress.h"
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

ValueContent evaluate_for_memory(PythonLookup& lookup, const std::string& expression) {
  if (auto found = lookup.find(expression)) return std::move(found->value);
  throw Error(
      "'{}' is no module, and no variable of a running frame. Give the value's address, as "
      "py-memory --json shows it.",
      parse_path(expression).name);
}

// A gradient need not be a Python object, but the tensor that has it knows where it is.
Address subject_of(Values& values, PythonLookup& lookup, const std::string& expression) {
  constexpr std::string_view kGradient = ".grad";
  const ValueContent value = evaluate_for_memory(lookup, expression);
  if (const auto* object = std::get_if<cpython::Object>(&value)) return *object;
  if (expression.ends_with(kGradient)) {
    const auto owner = view_in(
        values,
        evaluate_for_memory(lookup, expression.substr(0, expression.size() - kGradient.size())));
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
    PythonLookup lookup(context);
    const auto spell = [&](heap::Place& place) {
      place.expression = expression_for(lookup, place);
    };
    if (expression.empty()) {
      heap::Survey survey = heap::take_survey(stop, options);
      heap::for_each_place(survey, spell);
      text = as_json
                 ? memory_as_json(survey, target.info().pid, pause())
                 : memory_as_text(survey, arguments.has("top") ? top : 5, pause(), context.style());
    } else {
      heap::ValueSurvey survey = heap::survey_value(
          stop, subject_of(stop.values(), lookup, expression), expression, options);
      heap::for_each_place(survey, spell);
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
