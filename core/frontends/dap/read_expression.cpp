#include "frontends/dap/read_expression.h"

#include <algorithm>

#include "frontends/dap/expression_syntax.h"
#include "frontends/dap/native_nodes.h"
#include "frontends/dap/value_nodes.h"
#include "inspect/values/parts.h"
#include "inspect/values/read_property.h"
#include "packs/expression.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

ValueContent python_value(const Reading& reading, const std::string& path, Overrides overrides) {
  auto found = evaluate_python(reading.context, SelectedFrame(reading.context), path, overrides);
  if (!found) throw Error("the name '{}' is not defined here.", parse_path(path).name);
  // A name that was assigned in the console stays with the frame, where only Python finds it.
  if (overrides == Overrides::kRefuse && found->scope == "builtin")
    throw NeedsCode("the console may have given another value to that name.");
  return std::move(found->value);
}

NodePtr property_node(const std::string& expression, const tensor::Property& property) {
  NodePtr node = text_node(expression, property.text);
  node->label().expression = expression;
  return node;
}

// A slice that the user has written gets its facts and statistics, unless it is one element.
bool is_element(const ValueContent& content, std::string_view expression) {
  const auto* view = std::get_if<tensor::View>(&content);
  return view && view->shape.empty() && expression.ends_with(']');
}

NodePtr read_python(const Reading& reading, const std::string& expression, Overrides overrides) {
  if (expression.starts_with("len(")) {
    const auto own = evaluate_python(reading.context, SelectedFrame(reading.context), "len");
    if (own && own->scope != "builtin") throw NeedsCode("len is the program's own variable here.");
  }
  const auto resolve = [&](const std::string& path) {
    return python_value(reading, path, overrides);
  };
  if (const auto property = read_property(reading.values(), expression, resolve))
    return property_node(expression, *property);
  ValueContent content = resolve(expression);
  ValueWay way{[expression](const Reading& later) {
                 return python_value(later, expression, Overrides::kBypass);
               },
               control::Destination{control::Destination::Start::kExpression, expression},
               is_element(content, expression)};
  return value_node({expression, expression}, std::move(way), std::move(content), reading);
}

NodePtr debuggers_value(const Reading& reading, const std::string& expression) {
  return native_node(reading.native.evaluate(expression, false), reading);
}

// A subscript may be an expression of the frame's own language.
std::optional<int64_t> index_in(const Reading& reading, const std::string& subscript) try {
  if (const auto number = parse_signed(subscript)) return number;
  if (unquoted(subscript) || contains(subscript, ",") || contains(subscript, ":")) return {};
  return reading.native.evaluate(subscript, false).number;
} catch (const Error& error) {
  log::trace("'{}' is no native number: {}", subscript, error.what());
  return std::nullopt;
}

// Within a Python object or an array, which the debugger cannot look into.
NodePtr follow_in_content(const Reading& reading, const NodePtr& owner, const Chain::Link& link,
                          const std::string& expression) {
  const auto index = link.is_member ? std::nullopt : index_in(reading, link.text);
  const Path path{owner->label().name,
                  {{link.is_member, index ? std::to_string(*index) : link.text}}};
  const auto find = [owner, path](const Reading& later) {
    auto content = owner->content(later);
    if (!content) throw Error("{} no longer holds a Python object or an array.", path.name);
    return follow(later.values(), std::move(*content), path);
  };
  ValueContent content = find(reading);
  ValueWay way{find, std::nullopt, is_element(content, expression)};
  return value_node({expression, expression}, std::move(way), std::move(content), reading);
}

// As the tree has it. That reads `vector[3]` without a call of operator[]. Null if it has none.
NodePtr child_in_tree(const Reading& reading, const NodePtr& owner, const Chain::Link& link) {
  constexpr size_t kMostSearched = 1000;
  if (link.is_member) {
    const Nodes members = owner->named(reading, kMostSearched);
    const auto found = std::ranges::find_if(
        members, [&](const NodePtr& each) { return each->label().name == link.text; });
    return found == members.end() ? nullptr : *found;
  }
  const auto index = index_in(reading, link.text);
  if (!index || *index < 0 || owner->item_count(reading).value_or(0) == 0) return nullptr;
  const Nodes found = owner->items(reading, static_cast<uint64_t>(*index), 1);
  // Only an item that a subscript stands for has an expression. That of a map has none.
  return found.empty() || found[0]->label().expression.empty() ? nullptr : found[0];
}

NodePtr follow_native_link(const Reading& reading, const NodePtr& owner, const Chain::Link& link,
                           const std::string& expression) {
  const auto content = owner->content(reading);
  if (content && !owner->native()) return follow_in_content(reading, owner, link, expression);
  // A subscript is pyext's, unless it chooses among the arrays that a pointer points to.
  if (content && !link.is_member &&
      (!owner->native()->is_pointer || std::holds_alternative<cpython::Object>(*content))) {
    return follow_in_content(reading, owner, link, expression);
  }
  try {
    return debuggers_value(reading, expression);
  } catch (const Error&) {
    if (content) return follow_in_content(reading, owner, link, expression);
    NodePtr child = child_in_tree(reading, owner, link);
    if (!child) throw;
    return child;
  }
}

NodePtr native_value_node(const Reading& reading, const std::string& expression) {
  const auto chain = parse_chain(expression);
  if (!chain) return debuggers_value(reading, expression);
  const std::string& head = chain->head;
  NodePtr node =
      head.starts_with('(')
          ? native_value_node(reading, std::string(trim(head.substr(1, head.size() - 2))))
          : debuggers_value(reading, head);
  for (const Chain::Link& link : chain->links)
    node = follow_native_link(reading, node, link, expression.substr(0, link.end));
  return node;
}

// Such as tensor.size(0), with no call.
std::optional<tensor::Property> native_property(const Reading& reading,
                                                const std::string& expression) try {
  return read_property(reading.values(), expression, [&](const std::string& path) {
    auto content = native_value_node(reading, path)->content(reading);
    if (!content) throw Error("{} holds no Python object or array.", path);
    return std::move(*content);
  });
} catch (const Error& error) {
  log::trace("'{}' is no property: {}", expression, error.what());
  return std::nullopt;
}

NodePtr read_native(const Reading& reading, const std::string& expression) {
  try {
    return native_value_node(reading, expression);
  } catch (const Error&) {
    const auto property = native_property(reading, expression);
    if (!property) throw;
    return property_node(expression, *property);
  }
}

}  // namespace

NodePtr read_expression(const Reading& reading, const std::string& expression,
                        Overrides overrides) {
  if (is_python(reading.frame)) return read_python(reading, expression, overrides);
  refuse_assignment(expression);
  return read_native(reading, with_debuggers_names(reading, expression));
}

std::string assignable(const Reading& reading, const std::string& expression) {
  if (is_item_of_copy(expression))
    throw Error("that expression stands for an item of a copy, so it cannot be set.");
  const auto chain = parse_chain(expression);
  if (!chain || chain->links.empty() || chain->links.back().is_member) return expression;
  const size_t count = chain->links.size();
  const size_t end = count > 1 ? chain->links[count - 2].end : chain->head.size();
  try {
    const auto view = view_in(reading.values(),
                              python_value(reading, expression.substr(0, end), Overrides::kBypass));
    // A library that records gradients allows no assignment to the array itself.
    if (view && view->requires_grad) return std::string(expression).insert(end, ".data");
  } catch (const Error& error) {
    log::trace("'{}' is not known to be within an array: {}", expression, error.what());
  }
  return expression;
}

NodePtr run_native_expression(const Reading& reading, const std::string& expression) {
  return native_node(reading.native.evaluate(with_debuggers_names(reading, expression), true),
                     reading);
}

}  // namespace pyext::dap
