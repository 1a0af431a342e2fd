#include "packs/expression.h"

#include "inspect/cpython/objects.h"
#include "inspect/nans/guides.h"
#include "inspect/values/native_values.h"
#include "inspect/values/table.h"
#include "packs/printing.h"
#include "packs/scopes.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

// The debugger has no value of a type that pyext prints for an expression.
class NotNative : public Error {
 public:
  using Error::Error;
};

// Neither language knows the first name in the selected frame.
class UnknownName : public Error {
 public:
  using Error::Error;
};

ValueContent native_value(Context& context, const std::string& expression) {
  Values& values = context.stop().values();
  if (const auto address = as_address(expression)) return value_at(values, *address);
  NativeValue native;
  try {
    native = evaluate_native(context, expression);
  } catch (const Error& error) {
    throw NotNative(error.what());
  }
  if (native.bytes.empty()) throw Error("{} is optimised out here.", expression);
  auto value = as_value(values, native);
  if (!value) throw NotNative("{} is no tensor.", expression);
  return std::move(*value);
}

std::optional<Path> as_path(std::string_view expression) {
  try {
    return parse_path(expression);
  } catch (const Error& error) {
    log::trace("'{}' is not a Python path: {}", expression, error.what());
    return std::nullopt;
  }
}

// The shortest start of the expression that is a tensor, a list of them or a Python object is the
// debugger's, and the rest is pyext's. So p[0] slices the tensor that p points to.
ValueContent native_with_steps(Context& context, const std::string& expression) {
  for (size_t end = 1;; ++end) {
    end = std::min(expression.find('[', end), expression.size());
    auto path = as_path("_" + expression.substr(end));
    if (!path) continue;
    path->name = expression.substr(0, end);
    try {
      return follow(context.stop().values(), native_value(context, path->name), *path);
    } catch (const NotNative&) {
      if (end == expression.size()) throw;
    }
  }
}

// "arg0", as py-native-bt shows it at the start of a function.
std::optional<ValueContent> argument(Context& context, const SelectedFrame& selected,
                                     const Path& path) {
  if (selected.frames().empty() || !selected.frames().front().locals) return std::nullopt;
  Values& values = context.stop().values();
  for (const ShownVariable& shown : *selected.frames().front().locals) {
    if (shown.name == path.name && shown.array)
      return follow(values, values.read_array(shown.array), path);
  }
  return std::nullopt;
}

ValueContent in_either_language(Context& context, const std::string& expression) {
  if (needs_scopes(expression)) {
    if (auto result = open_scopes(context).evaluate(expression)) return std::move(result->value);
  }
  const auto path = as_path(expression);
  if (as_address(expression.substr(0, expression.find('['))) || (!path && context.debugger())) {
    return native_with_steps(context, expression);
  }
  const Path steps = path ? *path : parse_path(expression);
  const auto selected = SelectedFrame::or_callers(context);
  if (auto value = argument(context, selected, steps)) return std::move(*value);
  const auto in_python = [&] {
    return selected.find() ? evaluate_python(context, selected, expression) : std::nullopt;
  };
  if (auto result = selected.is_debuggers_frame() ? in_python() : std::nullopt)
    return std::move(result->value);
  try {
    return native_with_steps(context, expression);
  } catch (const NotNative& error) {
    if (auto result = in_python()) return std::move(result->value);
    if (!selected.find()) throw UnknownName(error.what());
    throw UnknownName("{} has no variable '{}'. As C++: {}", selected.frame().site->function,
                      steps.name, error.what());
  }
}

ValueContent in_any_frame(Context& context, const std::string& expression) {
  try {
    return in_either_language(context, expression);
  } catch (const UnknownName&) {
    Scopes scopes = open_scopes(context);
    auto result = scopes.evaluate(expression);
    if (!result) throw;
    if (result->scope) print_line(context, fmt::format("From {}:", result->scope->label));
    return std::move(result->value);
  }
}

}  // namespace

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

std::optional<Address> as_address(const std::string& expression) {
  const auto number = parse_unsigned(expression, expression.starts_with("0x") ? 16 : 10);
  return number ? std::optional(Address(*number)) : std::nullopt;
}

std::optional<PythonResult> evaluate_python(Context& context, const SelectedFrame& selected,
                                            const std::string& expression, Overrides overrides) {
  Path path = parse_path(expression);
  Values& values = context.stop().values();
  // A subscript may be a variable itself, as in optimizer.state[weight].
  for (Step& step : path.steps) {
    const bool named = !step.is_attribute && as_path(step.text) && step.text != "None";
    const auto key =
        named ? evaluate_python(context, selected, step.text, overrides) : std::nullopt;
    const auto* object = key ? std::get_if<cpython::Object>(&key->value) : nullptr;
    if (object) step.text = key_text(values, *object);
  }
  const auto find_in = [&](const Frame& frame) {
    return cpython::find_variable(values.types(), context.stop().python_frame(frame), path.name);
  };
  auto variable = find_in(selected.frame());
  // Generated code stands for the function that it was compiled from, which has the user's names.
  if (!variable && !selected.frame().site->annotation(kCompiledFromAnnotation).empty()) {
    const auto outer = std::span(selected.frames()).subspan(selected.position() + 1);
    const auto own = std::ranges::find_if(
        outer, [](const Frame& each) { return each.python && each.site->glue.empty(); });
    if (own != outer.end()) variable = find_in(*own);
  }
  if (!variable) return std::nullopt;
  return PythonResult{follow(values, variable->value, path, overrides), variable->scope};
}

NativeValue evaluate_native(Context& context, const std::string& expression) {
  if (!context.debugger()) throw Error("only a debugger can evaluate \"{}\".", expression);
  if (assigns(expression)) throw Error("\"{}\" would change the program.", expression);
  auto value = context.debugger()->evaluate(expression);
  if (!value) throw Error("{} is not of a type that pyext prints.", expression);
  return std::move(*value);
}

Scopes open_scopes(Context& context) {
  const auto selected = std::make_shared<SelectedFrame>(SelectedFrame::or_callers(context));
  // In the order of in_either_language.
  const auto find_near = [&context, selected](const std::string& name) {
    const auto result = selected->find() ? evaluate_python(context, *selected, name) : std::nullopt;
    const bool tries_native = context.debugger() && !(result && selected->is_debuggers_frame());
    std::string why_not;
    if (argument(context, *selected, {name}) ||
        (tries_native && try_native(context, name, why_not)))
      throw Error("{} is a native variable here.", name);
    return result ? std::optional(std::get<cpython::Object>(result->value)) : std::nullopt;
  };
  return {context.stop(), context.selected_thread(), find_near};
}

namespace {

tensor::View as_tensor(Values& values, const ValueContent& value, const std::string& expression) {
  if (auto view = nans::Guides(values).elements_in(value)) return std::move(*view);
  const auto* object = std::get_if<cpython::Object>(&value);
  if (!object) throw Error("{0} is a list of tensors. Choose one, as in {0}[0].", expression);
  if (Table* table = table_of(values, *object); table && table->column_count(*object) > 0) {
    throw Error("{0} is a table. Choose a column, as in {0}{1}.", expression,
                table->columns(*object, 0, 1).at(0).step);
  }
  if (values.types().of(*object).derives_from(cpython::kTypeWithoutName)) {
    throw Error(
        "{} cannot be read, as the library that defines its type is missing. Give a folder "
        "that has it, with `pyext core --search DIR`.",
        expression);
  }
  throw Error("{} is no tensor or array, but of type {}. Use py-print.", expression,
              values.types().of(*object).name);
}

}  // namespace

tensor::View evaluate_tensor(Context& context, const std::string& expression) {
  return as_tensor(context.stop().values(), in_any_frame(context, expression), expression);
}

tensor::View evaluate_mutable_tensor(Context& context, const std::string& expression) {
  Values& values = context.stop().values();
  const ValueContent value = in_any_frame(context, expression);
  const auto* object = std::get_if<cpython::Object>(&value);
  if (object && nans::Guides(values).number_type(values.types().of(*object)))
    throw Error("{} is a number, which never changes in place. Give a tensor or an array.",
                expression);
  return as_tensor(values, value, expression);
}

std::optional<ValueContent> try_native(Context& context, const std::string& expression,
                                       std::string& why_not) {
  try {
    return native_with_steps(context, expression);
  } catch (const NotNative& error) {
    why_not = error.what();
    return std::nullopt;
  }
}

ValueContent evaluate_far(Context& context, const std::string& expression,
                          const std::function<bool(const ValueContent&)>& suits) {
  std::optional<ValueContent> nearest;
  std::exception_ptr failure;
  try {
    nearest = in_either_language(context, expression);
    if (suits(*nearest)) return std::move(*nearest);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  const auto path = as_path(expression);
  const auto selected = SelectedFrame::or_callers(context);
  Values& values = context.stop().values();
  for (const Frame& frame : std::span(selected.frames()).subspan(selected.find().value_or(0))) {
    const auto variable = path && frame.python
                              ? cpython::find_variable(values.types(), *frame.python, path->name)
                              : std::nullopt;
    if (!variable) continue;
    ValueContent value = follow(values, variable->value, *path);
    if (suits(value)) return value;
    if (!nearest) nearest = std::move(value);
  }
  if (!nearest) std::rethrow_exception(failure);
  return std::move(*nearest);
}

}  // namespace pyext
