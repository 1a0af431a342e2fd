#include "frontends/dap/value_nodes.h"

#include <algorithm>
#include <map>

#include "frontends/dap/expression_syntax.h"
#include "inspect/cpython/dicts.h"
#include "inspect/tensor/format.h"
#include "inspect/tensor/properties.h"
#include "inspect/tensor/statistics.h"
#include "inspect/values/parts.h"
#include "platform/memory/omitted_reads.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

using control::Destination;

bool is_special_name(std::string_view name) {
  return name.starts_with("__") && name.ends_with("__");
}

// For a name in a module or a class.
Node::Group group_of(Values& values, std::string_view name, const ValueContent& content) try {
  if (is_special_name(name)) return Node::Group::kInternal;
  const cpython::Type& type = values.types().of(std::get<cpython::Object>(content));
  if (type.derives_from("module")) return Node::Group::kModules;
  if (type.derives_from("type")) return Node::Group::kClasses;
  for (const char* each : {"function", "builtin_function_or_method", "method_descriptor",
                           "classmethod", "staticmethod"}) {
    if (type.derives_from(each)) return Node::Group::kFunctions;
  }
  return Node::Group::kNone;
} catch (const ReadError& error) {
  log::failure("read a variable's type", error);
  return Node::Group::kNone;
}

// Valid Python, also where py-print would take an address.
std::string expression_for(const std::string& parent, const Access& access, bool is_in_slice) {
  if (parent.empty()) return "";
  switch (access.kind) {
    case Access::Kind::kAttribute:
      if (is_identifier(access.text)) return parent + step_text(access);
      return parse_unsigned(access.text) ? fmt::format("getattr({}, '{}')", parent, access.text)
                                         : "";
    case Access::Kind::kSetMember:
      return item_of_copy(parent, access.position);
    case Access::Kind::kKey:
      if (access.text.empty()) return item_of_copy(parent + ".values()", access.position);
      break;
    case Access::Kind::kRow:
      if (!is_in_slice) break;
      return fmt::format("{}, {}]", parent.substr(0, parent.size() - 1), access.position);
    case Access::Kind::kIndex:
    case Access::Kind::kCell:
    case Access::Kind::kColumn:
      break;
  }
  return parent + step_text(access);
}

Nodes statistics_rows(Memory& memory, const tensor::View& view) {
  const tensor::Statistics statistics = tensor::measure(memory, view, {}, tensor::Sampling::kNone);
  const tensor::Figures figures = tensor::figures_of(statistics, view);
  Nodes rows;
  for (const auto& [name, text] : figures.counts) rows.push_back(text_node(name, text));
  if (!figures.subject.empty()) rows.push_back(text_node("of the", figures.subject));
  for (const auto& [name, text] : figures.measures) rows.push_back(text_node(name, text));
  return rows;
}

class ValueNode final : public Node {
 public:
  ValueNode(Label label, ValueWay way, ValueContent content, uint64_t version)
      : Node(std::move(label)),
        way_(std::move(way)),
        content_(std::move(content)),
        version_(version),
        ends_with_stop_(ends_with_stop(content_)) {}

  Shown show(const Reading& reading, size_t length) override {
    Values& values = reading.values();
    const ValueContent& content = current(reading);
    const OmittedReads omitted;
    const auto view = view_in(values, content);
    if (view && way_.is_slice && view->shape.empty() && tensor::shows_elements(*view))
      return {omitted.marked(tensor::element_at(values.memory(), *view, 0)), view->dtype.name};
    const Value value(values, content);
    return {omitted.marked(value.summary(length)), value.type(), view.has_value()};
  }

  Nodes named(const Reading& reading, size_t limit) override {
    Values& values = reading.values();
    const ValueContent& content = current(reading);
    const auto view = view_in(values, content);
    if (view && way_.is_slice) return {};
    Nodes rows = view ? facts_of(values, *view) : Nodes();
    const bool groups_all = is_namespace(values, content);
    AttributeParts attributes = attributes_of(values, content, limit);
    for (Part& part : attributes.found) {
      Group group = part.is_internal ? Group::kInternal : Group::kNone;
      if (groups_all && part.content) group = group_of(values, part.name, *part.content);
      rows.push_back(child(reading, std::move(part), view));
      rows.back()->label().group = group;
    }
    if (!attributes.complete)
      rows.push_back(text_node("…", "<more attributes, which are not read>"));
    return rows;
  }

  std::optional<uint64_t> item_count(const Reading& reading) override {
    return pyext::item_count(reading.values(), current(reading));
  }

  Nodes items(const Reading& reading, uint64_t first, size_t count) override {
    const auto view = view_in(reading.values(), current(reading));
    Nodes rows;
    for (Part& part : items_of(reading.values(), current(reading), first, count))
      rows.push_back(child(reading, std::move(part), view));
    return rows;
  }

  std::optional<ValueContent> content(const Reading& reading) override { return current(reading); }
  std::optional<Destination> destination() const override { return way_.destination; }

 private:
  const ValueContent& current(const Reading& reading) {
    if (version_ == reading.version && !ends_with_stop_) return content_;
    content_ = way_.find(reading);
    version_ = reading.version;
    ends_with_stop_ = ends_with_stop(content_);
    return content_;
  }

  // Each request has a Stop of its own, which owns the reader of such an array's elements.
  static bool ends_with_stop(const ValueContent& content) {
    const auto* view = std::get_if<tensor::View>(&content);
    return view && tensor::properties_of(*view).element_text();
  }

  static bool is_namespace(Values& values, const ValueContent& content) {
    const auto* object = std::get_if<cpython::Object>(&content);
    return object && (values.types().of(*object).derives_from("module") ||
                      values.types().of(*object).derives_from("type"));
  }

  std::shared_ptr<ValueNode> self() {
    return std::static_pointer_cast<ValueNode>(shared_from_this());
  }

  Nodes facts_of(Values& values, const tensor::View& view) {
    const bool has_elements = tensor::shows_elements(view) && view.count() > 0;
    const bool has_rows = has_elements && !view.shape.empty();
    Nodes rows;
    for (auto& [name, text] : tensor::properties(values.memory(), view)) {
      if ((name == "values" && has_rows) || (name == "requires_grad" && !view.requires_grad))
        continue;
      rows.push_back(text_node(std::move(name), std::move(text)));
    }
    if (!has_rows || !tensor::has_numbers(view)) return rows;
    rows.push_back(folder_node("statistics", [array = self()](const Reading& reading, size_t) {
      const auto now = view_in(reading.values(), array->current(reading));
      if (!now) throw Error("this is no longer an array.");
      return statistics_rows(reading.values().memory(), *now);
    }));
    return rows;
  }

  // `view` is this node's own, if it has one.
  NodePtr child(const Reading& reading, Part part, const std::optional<tensor::View>& view) {
    if (!part.content) return text_node(std::move(part.name), std::move(part.text));
    const Access& access = part.access;
    const bool is_row = access.kind == Access::Kind::kRow;
    ValueWay way{[parent = self(), access](const Reading& later) {
                   return part_at(later.values(), parent->current(later), access);
                 },
                 way_.destination, is_row};
    const std::string_view positions =
        is_row && view ? tensor::properties_of(*view).position_attribute() : "";
    // An assignment would go to a label, or to a copy of the column.
    if (!positions.empty() || access.kind == Access::Kind::kColumn) way.destination.reset();
    if (way.destination) {
      std::vector<Access>& steps = way.destination->steps;
      // A library that records gradients allows no assignment to the array itself.
      const bool follows_row = !steps.empty() && steps.back().kind == Access::Kind::kRow;
      if (is_row && view && view->requires_grad && !follows_row)
        steps.push_back({.kind = Access::Kind::kAttribute, .text = "data"});
      steps.push_back(access);
    }
    std::string parent = label().expression;
    if (!parent.empty() && !positions.empty()) parent.append(".").append(positions);
    Label own{std::move(part.name), expression_for(parent, access, is_row_)};
    auto node = std::make_shared<ValueNode>(std::move(own), std::move(way),
                                            std::move(*part.content), reading.version);
    node->is_row_ = is_row;
    return node;
  }

  ValueWay way_;
  ValueContent content_;
  uint64_t version_;  // at which content_ was found
  bool ends_with_stop_;
  bool is_row_ = false;  // so its expression ends in whole numbers within brackets
};

cpython::Object globals_of(const Reading& reading) {
  const cpython::Python& python = reading.values().types().python();
  return python.read(reading.context.stop().python_frame(reading.frame).address,
                     python.layout.frame.globals);
}

cpython::Variables locals_of(const Reading& reading) {
  return cpython::read_all_locals(reading.values().types(),
                                  reading.context.stop().python_frame(reading.frame));
}

ValueContent find_in_scope(const Reading& reading, Destination::Start scope,
                           const std::string& name) {
  cpython::Types& types = reading.values().types();
  cpython::Object value;
  if (scope == Destination::Start::kGlobal) {
    value = cpython::Dict::of(types.python(), globals_of(reading)).get(name);
  } else if (const auto found = cpython::find_variable(
                 types, reading.context.stop().python_frame(reading.frame), name)) {
    value = found->value;
  }
  if (!value) throw Error("the variable '{}' is no longer there.", name);
  return value;
}

Nodes scope_rows(const Reading& reading, const cpython::Variables& variables,
                 Destination::Start scope, bool has_groups) {
  Nodes rows;
  for (const auto& [name, value, ignored] : variables.found) {
    Node::Label label{name, is_identifier(name) ? name : ""};
    if (has_groups) label.group = group_of(reading.values(), name, value);
    const auto find = [scope, own = name](const Reading& later) {
      return find_in_scope(later, scope, own);
    };
    rows.push_back(value_node(std::move(label), {find, Destination{scope, name}}, value, reading));
  }
  if (variables.names_not_read > 0) {
    rows.push_back(text_node("…", fmt::format("<{} not read; a watch finds any name>",
                                              count_of(variables.names_not_read, "more name"))));
  }
  return rows;
}

}  // namespace

NodePtr value_node(Node::Label label, ValueWay way, ValueContent content, const Reading& reading) {
  return std::make_shared<ValueNode>(std::move(label), std::move(way), std::move(content),
                                     reading.version);
}

NodePtr python_locals_node() {
  return folder_node("Locals", [](const Reading& reading, size_t) {
    const bool has_groups = cpython::has_namespace(
        reading.values().types().python(), reading.context.stop().python_frame(reading.frame));
    return scope_rows(reading, locals_of(reading), Destination::Start::kVariable, has_groups);
  });
}

NodePtr python_globals_node() {
  return folder_node("Globals", [](const Reading& reading, size_t) {
    const auto globals =
        cpython::read_namespace(reading.values().types().python(), globals_of(reading));
    Nodes rows = scope_rows(reading, globals, Destination::Start::kGlobal, true);
    std::map<std::string, cpython::Object> locals;
    for (const cpython::Variable& each : locals_of(reading).found) locals[each.name] = each.value;
    for (size_t i = 0; i < globals.found.size(); ++i) {
      std::string& expression = rows[i]->label().expression;
      const auto local = locals.find(expression);
      if (local != locals.end() && local->second != globals.found[i].value)
        expression = fmt::format("globals()['{}']", expression);
    }
    return rows;
  });
}

}  // namespace pyext::dap
