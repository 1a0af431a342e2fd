#include "frontends/commands/groups.h"
#include "frontends/commands/python_lookup.h"
#include "inspect/values/read_property.h"
#include "packs/expression.h"
#include "support/number_cut.h"
#include "support/text.h"

namespace pyext {
namespace {

void print_locals(Context& context, const Arguments& arguments) {
  const size_t length = length_option(arguments, kListedLength);
  const auto selected = SelectedFrame::or_callers(context);
  std::string text;
  for (const auto& [name, value, array] :
       context.stop().values().locals(context.stop().python_frame(selected.frame()), length)) {
    text += fmt::format("{} = {}\n", context.style().variable(name), Style::plain(value));
  }
  context.print(text.empty() ? "No variables.\n" : text);
}

void print_variable(Context& context, const Arguments& arguments) {
  const size_t length = length_option(arguments, kSingleLength);
  const std::string expression = arguments.expression();
  if (expression.empty()) throw Error("give a name, as in `py-print self.weight`.");
  PythonLookup lookup(context);
  const SelectedFrame& selected = lookup.selected();
  std::string_view scope;
  std::string origin;
  const auto resolve = [&](const std::string& path) {
    auto result = lookup.find(path);
    if (!result) {
      throw Error(
          "'{}' not found in {}, in another frame or as a module. py-locals lists the variables.",
          parse_path(path).name, selected.frame().site->function);
    }
    scope = result->kind;
    origin = result->origin;
    return std::move(result->value);
  };
  const auto own_len = expression.starts_with("len(") && selected.find()
                           ? evaluate_python(context, selected, "len")
                           : std::nullopt;
  if (own_len && own_len->scope != "builtin")
    throw Error("len is the program's own variable here, and pyext runs no code. Use py-eval.");
  Values& values = context.stop().values();
  const auto property = read_property(values, expression, resolve);
  const std::string text = property ? shortened_between_numbers(property->text, length)
                                    : Value(values, resolve(expression)).summary(length);
  if (!origin.empty()) context.print(fmt::format("From {}:\n", printable(origin)));
  context.print(fmt::format("{} '{}' = {}\n", scope, context.style().variable(expression),
                            Style::plain(text)));
}

}  // namespace

size_t length_option(const Arguments& arguments, size_t usual) {
  constexpr uint64_t kLongest = 10'000'000;
  const auto given = arguments.options.find(kLengthOption.name);
  if (given == arguments.options.end()) return usual;
  const auto length = parse_unsigned(given->second);
  if (!length || *length == 0 || *length > kLongest) {
    throw Error("--length takes a number from 1 to {}, not \"{}\".", kLongest, given->second);
  }
  return *length;
}

std::vector<Command> variable_commands() {
  return {
      {.name = "py-locals",
       .summary = "Print the variables of the selected Python frame.",
       .options = {kLengthOption},
       .run = print_locals},
      {.name = "py-print",
       .operands = "EXPR",
       .summary = "Print a local, global or built-in Python variable, or something within it.",
       .details =
           "EXPR is a name with attributes and subscripts: self.layers[0].weight, batch[\"x\"].\n"
           "If the selected frame lacks the name, pyext looks in the other frames and in modules.\n"
           "EXPR may also start with a frame's number, as in #7:batch, or with an address.\n"
           "It may also be len(x), or a tensor's x.shape, x.size(0), x.dtype, x.device or "
           "x.data_ptr().\n"
           "pyext reads memory and runs no code. For any other call or property, use py-eval.",
       .options = {kLengthOption},
       .run = print_variable},
  };
}

}  // namespace pyext
