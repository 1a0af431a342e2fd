#include "inspect/values/read_property.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "inspect/cpython/containers.h"
#include "inspect/cpython/objects.h"
#include "inspect/values/parts.h"
#include "inspect/values/path.h"
#include "inspect/values/table.h"
#include "support/text.h"

namespace pyext {
namespace {

// The end of an expression, such as ".size(0)" or ".shape[1:]".
struct Ending {
  std::string name;  // with "()" if it is called
  std::string_view argument;
  std::vector<std::string_view> subscripts;
};

std::optional<Ending> parse_ending(std::string_view text) {
  const auto* const end = std::ranges::find_if_not(
      text, [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.'; });
  Ending ending{{text.begin(), end}};
  text.remove_prefix(ending.name.size());
  for (bool is_first = true; !text.empty(); is_first = false) {
    const bool is_call = is_first && text.starts_with('(');
    const size_t length = is_call || text.starts_with('[') ? bracketed_length(text) : 0;
    if (length == 0) return std::nullopt;
    const std::string_view inside = trim(text.substr(1, length - 2));
    if (is_call) {
      ending.name += "()";
      ending.argument = inside;
    } else {
      ending.subscripts.push_back(inside);
    }
    text.remove_prefix(length);
  }
  return ending;
}

// Those outside brackets and quotes.
std::vector<size_t> dots_in(std::string_view text) {
  std::vector<size_t> dots;
  for (size_t at = 0; at < text.size();) {
    if (text[at] == '.') dots.push_back(at);
    const bool opens = contains("[(\"'", text.substr(at, 1));
    at += std::max<size_t>(opens ? bracketed_length(text.substr(at)) : 0, 1);
  }
  return dots;
}

// Whether a class has put Python code in the place of a native attribute or method.
bool is_overridden(cpython::Types& types, cpython::Object object, std::string_view name) {
  const cpython::Object found = types.class_attribute(types.of(object).address, name);
  return found && !types.of(found).name.ends_with("_descriptor");
}

std::optional<tensor::Property> shape_of_table(Values& values, cpython::Object object,
                                               const Ending& ending) {
  Table* table = ending.name == "shape" ? table_of(values, object) : nullptr;
  if (!table) return std::nullopt;
  auto shape = tensor::Property::tuple({static_cast<int64_t>(table->row_count(object)),
                                        static_cast<int64_t>(table->column_count(object))});
  for (const std::string_view subscript : ending.subscripts) shape = shape[subscript];
  return shape;
}

std::optional<tensor::Property> property_of(Values& values, const ValueContent& value,
                                            const Ending& ending) {
  const auto view = view_in(values, value);
  const auto* object = std::get_if<cpython::Object>(&value);
  if (!view) return object ? shape_of_table(values, *object, ending) : std::nullopt;
  const std::string attribute = ending.name.substr(0, ending.name.find_first_of(".("));
  // An attribute that the program has given to the object is read as any other.
  if (object && values.types().own_attribute(*object, attribute)) return std::nullopt;
  auto property = tensor::read_property(*view, ending.name, ending.argument);
  if (!property) return std::nullopt;
  if (object && !tensor::properties_of(*view).is_written_in_python() &&
      is_overridden(values.types(), *object, attribute))
    throw NeedsCode("{} defines its own {}, and pyext runs no code. Use py-eval.", view->kind,
                    attribute);
  for (const std::string_view subscript : ending.subscripts) property = (*property)[subscript];
  return property;
}

// The property whose name starts after `dot`.
std::optional<tensor::Property> try_from(Values& values, std::string_view expression, size_t dot,
                                         const Resolve& resolve) {
  const auto ending = parse_ending(expression.substr(dot + 1));
  if (!ending) return std::nullopt;
  return property_of(values, resolve(std::string(expression.substr(0, dot))), *ending);
}

std::optional<uint64_t> built_in_length(cpython::Types& types, cpython::Object object) {
  const cpython::Python& python = types.python();
  const cpython::Type& type = types.of(object);
  if (is_overridden(types, object, "__len__")) return std::nullopt;
  for (const std::string_view sized : {"list", "tuple", "bytes", "bytearray", "array.array"}) {
    if (type.derives_from(sized)) return python.read(object, python.layout.object.size);
  }
  if (type.derives_from("str")) return python.read(object, python.layout.str.length);
  if (type.derives_from("dict")) return cpython::Dict::of(python, object).read(0).total;
  if (type.derives_from("set") || type.derives_from("frozenset"))
    return python.read(object, python.layout.set.count);
  if (type.derives_from("collections.deque")) return cpython::read_deque(python, object, 0).size;
  if (!type.derives_from("range")) return std::nullopt;
  // Its start, stop, step and length.
  return cpython::read_unsigned(
      python, cpython::read_body<std::array<cpython::Object, 4>>(python, object).back());
}

int64_t length_of(Values& values, std::string_view expression, const Resolve& resolve) {
  if (const auto property = read_property(values, expression, resolve)) {
    if (const auto* items = std::get_if<std::vector<int64_t>>(&property->value))
      return std::ssize(*items);
    throw Error("{} is {}, which is no tuple.", expression, property->text);
  }
  const ValueContent value = resolve(std::string(expression));
  if (const auto* list = std::get_if<std::vector<ArrayHandle>>(&value)) return std::ssize(*list);
  if (const auto view = view_in(values, value)) {
    if (with_shape(*view).shape.empty())
      throw Error("{} has no dimensions, and so no length.", expression);
    return view->shape.front();
  }
  const auto object = std::get<cpython::Object>(value);
  Members* members = values.members_of(object);
  if (const auto length =
          members ? members->length(object) : built_in_length(values.types(), object))
    return static_cast<int64_t>(*length);
  const cpython::Type& type = values.types().of(object);
  if (!values.types().class_attribute(type.address, "__len__"))
    throw Error("{} is of type {}, which has no length.", expression, type.name);
  throw NeedsCode("the length of a {} takes its __len__, and pyext runs no code. Use py-eval.",
                  type.name);
}

}  // namespace

std::optional<tensor::Property> read_property(Values& values, std::string_view expression,
                                              const Resolve& resolve) {
  expression = trim(expression);
  if (expression.starts_with("len(") &&
      bracketed_length(expression.substr(3)) == expression.size() - 3) {
    const std::string_view inside = trim(expression.substr(4, expression.size() - 5));
    if (inside.starts_with("len(")) throw Error("a length has no length.");
    return tensor::Property::number(length_of(values, inside, resolve));
  }
  const std::vector<size_t> dots = dots_in(expression);
  if (dots.empty()) return std::nullopt;
  const auto last = parse_ending(expression.substr(dots.back() + 1));
  if (!last) return std::nullopt;
  std::optional<ValueContent> value;
  try {
    value = resolve(std::string(expression.substr(0, dots.back())));
  } catch (const Error&) {
    // A property's name can have two parts, as in x.device.type.
    auto property = dots.size() > 1 ? try_from(values, expression, dots[dots.size() - 2], resolve)
                                    : std::nullopt;
    if (!property) throw;
    return property;
  }
  return property_of(values, *value, *last);
}

}  // namespace pyext
