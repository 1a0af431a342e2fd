#include "frontends/commands/groups.h"
#include "inspect/diagnose/diagnose.h"
#include "inspect/report/stack_json.h"
#include "inspect/report/stack_text.h"
#include "packs/context.h"
#include "packs/pack.h"

namespace pyext {
namespace {

constexpr Option kLocalsOption{"locals", 'l', "", "Show the variables of each Python frame."};

bool wants_all_threads(const Arguments& arguments) {
  return !arguments.operands.empty();
}

std::optional<size_t> locals_length_in(const Arguments& arguments) {
  const size_t length = length_option(arguments, kListedLength);
  return arguments.has("locals") ? std::optional(length) : std::nullopt;
}

ProcessStacks read_requested(Context& context, const Arguments& arguments, Detail detail) {
  StackRequest request{.detail = detail, .selected_thread = context.selected_thread()};
  if (!wants_all_threads(arguments)) request.only_thread = request.selected_thread;
  ProcessStacks stacks = context.stop().read_stacks(request, locals_length_in(arguments));
  if (stacks.threads.empty()) throw Error("the selected thread has exited. Try again with `all`.");
  return stacks;
}

TextOptions text_options(const Context& context, const Arguments& arguments) {
  return {context.style(),
          arguments.has("full"),
          wants_all_threads(arguments),
          {arguments.values("fold"), arguments.values("keep")}};
}

void merged_backtrace(Context& context, const Arguments& arguments) {
  const bool json = arguments.has("json");
  const Detail detail = detail_for(json || arguments.has("full"));
  ProcessStacks stacks = read_requested(context, arguments, detail);
  if (json && wants_all_threads(arguments)) diagnose::complete(context.stop(), stacks);
  extend_backtrace(context, stacks, detail, locals_length_in(arguments));
  context.print(json ? stacks_as_json({&stacks, 1})
                     : stacks_as_text(stacks, text_options(context, arguments)));
}

void python_backtrace(Context& context, const Arguments& arguments) {
  context.print(tracebacks_as_text(read_requested(context, arguments, Detail::kNames),
                                   text_options(context, arguments)));
}

void print_diagnosis(Context& context, const Arguments& /*arguments*/) {
  ProcessStacks stacks = context.stop().read_stacks({.selected_thread = context.selected_thread()});
  stacks.notes.clear();  // so that only those of the diagnosis are printed
  diagnose::complete(context.stop(), stacks);
  std::string text = findings_as_text(stacks.findings, context.style());
  if (!stacks.role.collective.empty())
    text += Style::plain(fmt::format("It waits in {}.", collective_text(stacks.role))) + "\n";
  if (text.empty() && stacks.crash)
    text = fmt::format("It got {}, and pyext cannot tell why. See py-native-bt.\n",
                       signal_name(stacks.crash->signal));
  if (text.empty()) text = "pyext finds no crash and no deadlock. See `py-native-bt all`.\n";
  for (const std::string& note : stacks.notes) text += context.style().warning(note) + "\n";
  context.print(text);
}

}  // namespace

void extend_backtrace(Context& context, ProcessStacks& stacks, Detail detail,
                      std::optional<size_t> locals_length) {
  const ReadThread read_thread = [&](int tid) {
    return context.stop().read_stacks({tid, detail}, locals_length);
  };
  for (const Pack& pack : all_packs()) {
    if (pack.extend_backtrace)
      pack.run_step(stacks.notes, [&] { pack.extend_backtrace(context, stacks, read_thread); });
  }
}

std::vector<Command> stack_commands() {
  return {
      {.name = "py-native-bt",
       .operands = "[all]",
       .summary = "Print one stack of Python and native frames.",
       .details = "Shows the selected thread, or with `all` every thread, innermost frame first.\n"
                  "Glue is folded, recursion is counted, and threads that are alike are grouped.",
       .options = {kLocalsOption,
                   kLengthOption,
                   {"full", 'f', "", "Fold, count and group nothing, and show addresses."},
                   kFoldOption,
                   kKeepOption,
                   {"json", 'j', "", "Print the report as JSON."}},
       .keywords = {"all"},
       .run = merged_backtrace},
      {.name = "py-bt",
       .operands = "[all]",
       .summary = "Print the Python frames alone, as a traceback.",
       .details = "Shows the selected thread, or with `all` every thread, innermost frame first.",
       .options = {kLocalsOption,
                   kLengthOption,
                   {"full", 'f', "", "Do not count recursion or group threads."}},
       .keywords = {"all"},
       .run = python_backtrace},
      {.name = "diagnose",
       .summary = "Say why the program crashed or hangs, where the evidence shows it.",
       .run = print_diagnosis,
       .only_after_pyext = true},
  };
}

}  // namespace pyext
