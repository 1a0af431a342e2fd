#include "commands/expression.h"

#include "base/text.h"
#include "values/native_values.h"

namespace pyext {
namespace {

bool assigns(std::string_view expression) {
  for (size_t at = expression.find('='); at != std::string_view::npos;
       at = expression.find('=', at + 1)) {
    const std::string_view before = expression.substr(0, at);
    const bool compares = expression.substr(at).starts_with("==") ||
                          (at > 0 && contains("=!<>", before.substr(at - 1)) &&
                           !before.ends_with("<<") && !before.ends_with(">>"));
    if (!compares) return true;
  }
  return contains(expression, "++") || contains(expression, "--");
}

// Subscripts at the end may be C++'s or pyext's, so they are taken off one by one until it works.
Value native_with_subscripts(Context& context, std::string expression) {
  Values& values = context.stop().values();
  Path path;
  for (;;) {
    const size_t open = expression.ends_with(']') ? expression.rfind('[') : std::string::npos;
    std::optional<NativeValue> native;
    const auto address =
        expression.starts_with("0x") ? parse_unsigned(expression, 16) : parse_unsigned(expression);
    path.name = expression;
    if (address) return follow(values, value_at(values, Address(*address)), path);
    try {
      // A debugger reads a pointer's slice, or a DLTensor*'s subscript, in its own way.
      if (open == std::string::npos ||
          parse_unsigned(expression.substr(open + 1, expression.size() - open - 2))) {
        native = evaluate_native(context, expression);
      }
    } catch (const Error&) {
      if (open == std::string::npos) throw;
    }
    if (native) {
      if (auto value = as_value(values, *native)) return follow(values, std::move(*value), path);
      throw Error("{} is no tensor.", expression);
    }
    path.steps.insert(path.steps.begin(),
                      {false, expression.substr(open + 1, expression.size() - open - 2)});
    expression.resize(open);
  }
}

bool is_path(const std::string& expression) {
  try {
    parse_path(expression);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Value in_either_language(Context& context, const std::string& expression) {
  std::optional<SelectedFrame> selected;
  if (context.stop().values().has_python() && is_path(expression)) selected.emplace(context);
  const auto in_python = [&] {
    return selected && selected->find() ? evaluate_python(context, *selected, expression)
                                        : std::nullopt;
  };
  const bool python_first = selected && selected->is_debuggers_frame();
  if (auto result = python_first ? in_python() : std::nullopt) return std::move(result->value);
  try {
    return native_with_subscripts(context, expression);
  } catch (const Error& error) {
    if (auto result = python_first ? std::nullopt : in_python()) return std::move(result->value);
    if (!selected || !selected->find() ||
        std::string_view(error.what()).starts_with("cannot read") || expression.starts_with("0x")) {
      throw;
    }
    throw Error("{} has no variable '{}'. As C++: {}", selected->frame().site->function,
                parse_path(expression).name, error.what());
  }
}

}  // namespace

std::optional<PythonResult> evaluate_python(Context& context, const SelectedFrame& selected,
                                            const std::string& expression) {
  const Path path = parse_path(expression);
  Values& values = context.stop().values();
  const auto variable = cpython::find_variable(values.types(), *selected.frame().python, path.name);
  if (!variable) return std::nullopt;
  return PythonResult{follow(values, variable->value, path), variable->scope};
}

NativeValue evaluate_native(Context& context, const std::string& expression) {
  if (!context.debugger()) throw Error("only a debugger can evaluate \"{}\".", expression);
  if (assigns(expression)) throw Error("\"{}\" would change the program.", expression);
  auto value = context.debugger()->evaluate(expression);
  if (!value) throw Error("{} is not of a type that pyext prints.", expression);
  return std::move(*value);
}

tensor::View evaluate_tensor(Context& context, const std::string& expression) {
  Values& values = context.stop().values();
  Value value = in_either_language(context, expression);
  if (auto* view = std::get_if<tensor::View>(&value)) return std::move(*view);
  const auto* object = std::get_if<cpython::Object>(&value);
  if (!object) throw Error("{0} is a list of tensors. Choose one, as in {0}[0].", expression);
  if (auto view = values.view_of(*object)) return std::move(*view);
  throw Error("{} is a {}, not a tensor or an array. Use py-print.", expression,
              values.types().of(*object).name);
}

}  // namespace pyext
