#include <algorithm>

#include "control/element_watches.h"
#include "frontends/commands/groups.h"
#include "inspect/values/condition.h"
#include "packs/expression.h"
#include "support/text.h"

namespace pyext {
namespace {

void watch_tensor(Context& context, const Arguments& arguments) {
  control::Host& host = context.host();
  auto& watches = context.controller().watches<control::ElementWatches>();
  const std::string expression = arguments.expression();
  context.controller().change_and_arm(
      [&] {
        if (arguments.has("delete")) {
          context.print(watches.remove(numbers_in(arguments), host));
        } else if (arguments.has("list") || expression.empty()) {
          context.print(watches.list(host));
        } else {
          context.print(
              watches.add(expression, evaluate_mutable_tensor(context, expression), host));
        }
      },
      host, false);
}

void break_if(Context& context, const Arguments& arguments) {
  Debugger& debugger = context.host().debugger();
  const std::string line = arguments.expression();
  std::string_view rest = line;
  const auto number = parse_unsigned(take_word(rest));
  if (!number)
    throw Error(
        "give a breakpoint's number and a condition, as in `break-if 1 arg0.shape[0] == 2`.");
  const std::vector<Breakpoint> all = debugger.breakpoints();
  const auto found = std::ranges::find_if(
      all, [&](const Breakpoint& each) { return std::cmp_equal(each.number, *number); });
  if (found == all.end()) throw Error("there is no breakpoint {}.", *number);
  if (!found->location.empty() && TypedLocation::parse(found->location).is_python_line())
    throw Error("breakpoint {} is at a Python line. Its own condition can be any Python.", *number);
  rest = trim(rest);
  if (rest.starts_with("if ")) rest.remove_prefix(3);
  const std::string condition(rest);
  if (!condition.empty()) parse_condition(condition);
  debugger.set_tensor_condition(found->number, condition);
  context.print(
      Style::plain(condition.empty()
                       ? fmt::format("Breakpoint {} will always stop.", *number)
                       : fmt::format("Breakpoint {} will stop only if {}.", *number, condition)) +
      "\n");
}

}  // namespace

std::vector<Command> tensor_stop_commands() {
  return {
      {.name = "watch-tensor",
       .operands = "[EXPR]",
       .summary = "Stop at the code that overwrites an element of a tensor or an array.",
       .details = "EXPR is as for print-tensor, and has one element or a few: watch-tensor x[3]\n"
                  "It takes hardware watchpoints, so the program runs at full speed.",
       .options = {kListOption, kDeleteOption},
       .run = watch_tensor,
       .changes_process = true},
      {.name = "break-if",
       .operands = "NUMBER [CONDITION]",
       .summary =
           "Give a native breakpoint a condition on tensors, which calls nothing in the program.",
       .details = "break-if 1 x.shape == (2, 3) and x.dtype == \"float32\"\n"
                  "Without debug info, a function's tensors are arg0, arg1 and so on.\n"
                  "Without a CONDITION, the breakpoint loses the one that it has.",
       .run = break_if},
  };
}

}  // namespace pyext
