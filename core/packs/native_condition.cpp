#include "packs/native_condition.h"

#include "inspect/cpython/objects.h"
#include "inspect/values/condition.h"
#include "inspect/values/native_values.h"
#include "inspect/values/read_property.h"
#include "packs/expression.h"
#include "platform/runtime/names.h"
#include "support/text.h"

namespace pyext {
namespace {

// Those that py-native-bt shows at the start of a function. A condition runs at each hit, so this
// does without the stack.
std::vector<ShownVariable> arguments_in_registers(Context& context) {
  Process& process = context.stop().process();
  const Registers registers = process.target().registers(context.selected_thread());
  Library* library = process.libraries().at(registers.pc());
  Binary* binary = library ? library->binary_with_debug_file() : nullptr;
  if (!binary) return {};
  const Symbol function =
      binary->functions_at(std::array{library->link_address(registers.pc())}).at(0);
  if (function.name.empty()) return {};
  Conventions conventions;
  context.stop().values().annotate(conventions, std::nullopt);
  std::vector<ShownVariable> arguments;
  for (const Conventions::ArgumentReader& read : conventions.argument_readers) {
    std::ranges::move(
        read(demangle(function.name), library->load_address(function.value), registers),
        std::back_inserter(arguments));
  }
  return arguments;
}

class Operands {
 public:
  Operands(Context& context, const std::optional<NativeValue>& subject)
      : context_(context), values_(context.stop().values()), subject_(subject) {}

  tensor::Property read(const std::string& operand) {
    const auto resolve = [this](const std::string& path) { return value_of(path); };
    if (auto property = read_property(values_, operand, resolve)) return std::move(*property);
    const ValueContent value = value_of(operand);
    if (const auto* object = std::get_if<cpython::Object>(&value)) {
      const cpython::Python& python = values_.types().python();
      const cpython::Type& type = values_.types().of(*object);
      if (type.derives_from("str"))
        return tensor::Property::str(cpython::read_str(python, *object));
      const auto number =
          type.derives_from("int") ? cpython::read_unsigned(python, *object) : std::nullopt;
      if (number && *number <= INT64_MAX)
        return tensor::Property::number(static_cast<int64_t>(*number));
    }
    throw Error(
        "a condition cannot use {} as it is. Use a fact such as x.shape[0], and give a dtype or a "
        "device in quotes, as in x.dtype == \"float32\".",
        operand);
  }

 private:
  ValueContent value_of(const std::string& expression) {
    const std::string name = expression.substr(0, expression.find_first_of(".["));
    if (subject_ && name == "_") return follow(values_, subject(*subject_), parse_path(expression));
    const bool is_argument = name.starts_with("arg") && parse_unsigned(name.substr(3));
    if (const ShownVariable* found = is_argument ? argument(name) : nullptr) {
      if (!found->array) throw Error("{} is {}.", name, found->value);
      return follow(values_, values_.read_array(found->array), parse_path(expression));
    }
    std::string why_not;
    if (auto value = try_native(context_, expression, why_not)) return std::move(*value);
    if (is_argument) throw Error("pyext finds no tensor {} here. {}", name, arguments_text());
    if (values_.has_python() && !contains(expression, "->") && !contains(expression, "::")) {
      const SelectedFrame selected(context_);
      if (auto result =
              selected.find() ? evaluate_python(context_, selected, expression) : std::nullopt)
        return std::move(result->value);
    }
    throw Error("{} is no tensor here, and no Python variable. As C++: {}", expression, why_not);
  }

  ValueContent subject(const NativeValue& native) {
    if (native.bytes.empty()) throw Error("the tensor is optimised out here.");
    auto value = as_value(values_, native);
    if (!value) throw Error("that is no tensor.");
    return std::move(*value);
  }

  const std::vector<ShownVariable>& arguments() {
    return arguments_ ? *arguments_ : arguments_.emplace(arguments_in_registers(context_));
  }

  const ShownVariable* argument(const std::string& name) {
    const auto found = std::ranges::find(arguments(), name, &ShownVariable::name);
    return found == arguments().end() ? nullptr : &*found;
  }

  std::string arguments_text() {
    std::vector<std::string> known;
    for (const ShownVariable& each : arguments())
      known.push_back(each.array ? each.name : fmt::format("{} = {}", each.name, each.value));
    return known.empty()
               ? "It reads arguments only at the start of a C++ function that takes tensors."
               : fmt::format("It finds {}.", list_of(known));
  }

  Context& context_;
  Values& values_;
  const std::optional<NativeValue>& subject_;
  std::optional<std::vector<ShownVariable>> arguments_;
};

}  // namespace

tensor::Property evaluate_condition(Context& context, const std::string& condition,
                                    const std::optional<NativeValue>& subject) {
  const Condition parsed = parse_condition(condition);
  Operands operands(context, subject);
  return parsed([&](const std::string& operand) { return operands.read(operand); });
}

}  // namespace pyext
