#include "frontends/dap/completions.h"

#include <algorithm>
#include <set>

#include "frontends/dap/expression_syntax.h"
#include "frontends/dap/native_nodes.h"
#include "frontends/dap/read_expression.h"
#include "inspect/values/parts.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

using NameSet = std::set<std::string>;

constexpr size_t kMostCompletions = 2000;

// The protocol counts columns in UTF-16 code units.
size_t units_of(char byte) {
  const auto value = static_cast<unsigned char>(byte);
  if ((value & 0xc0) == 0x80) return 0;
  return value >= 0xf0 ? 2 : 1;
}

std::string text_before_cursor(const Json& arguments) {
  const auto text = argument<std::string>(arguments, "text");
  const std::vector<std::string_view> lines = split(text, '\n');
  const size_t number = std::max(optional_argument<uint32_t>(arguments, "line").value_or(1), 1U);
  if (number > lines.size()) throw Error("the text has no line {}.", number);
  const size_t column = argument<uint32_t>(arguments, "column");
  std::string before;
  size_t units = 0;
  for (const char byte : lines[number - 1]) {
    units += units_of(byte);
    if (units >= column) break;
    before += byte;
  }
  return before;
}

void add_rows(const Nodes& rows, NameSet& names) {
  for (const NodePtr& row : rows) {
    if (row->native() || !row->label().expression.empty()) names.insert(row->label().name);
  }
}

NameSet variable_names(const Reading& reading) {
  NameSet names;
  if (!is_python(reading.frame)) {
    add_rows(native_locals_node()->named(reading, kMostAttributes), names);
    return names;
  }
  cpython::Types& types = reading.values().types();
  const cpython::Python& python = types.python();
  const cpython::Frame& frame = reading.context.stop().python_frame(reading.frame);
  const auto add = [&](const cpython::Variables& variables) {
    for (const cpython::Variable& each : variables.found) names.insert(each.name);
  };
  add(cpython::read_all_locals(types, frame));
  add(cpython::read_namespace(python, python.read(frame.address, python.layout.frame.globals)));
  add(cpython::read_namespace(python, python.read(frame.address, python.layout.frame.builtins)));
  return names;
}

NameSet member_names(const Reading& reading, std::string_view owner) {
  NameSet names;
  const NodePtr node = read_expression(reading, std::string(owner));
  const auto content = node->content(reading);
  const auto* object = content ? std::get_if<cpython::Object>(&*content) : nullptr;
  if (!object) {
    add_rows(node->named(reading, kMostAttributes), names);
    return names;
  }
  cpython::Types& types = reading.values().types();
  for (const Part& part : attributes_of(reading.values(), *object).found) {
    if (part.access.kind == Access::Kind::kAttribute) names.insert(part.name);
  }
  const cpython::Type& type = types.of(*object);
  for (std::string& name : types.class_names(type.derives_from("type") ? *object : type.address))
    names.insert(std::move(name));
  return names;
}

// `before` is the text up to the word that is being typed.
NameSet names_after(const Reading& reading, std::string_view before) try {
  const size_t mark = before.ends_with("->") ? 2 : 1;
  if (mark == 1 && !before.ends_with('.')) return variable_names(reading);
  const std::string_view owner = last_chain(before.substr(0, before.size() - mark));
  return owner.empty() ? NameSet() : member_names(reading, owner);
} catch (const Error& error) {
  log::failure("complete a name", error);
  return {};
}

}  // namespace

Json complete_names(const Reading& reading, const Json& arguments) {
  const std::string text = text_before_cursor(arguments);
  size_t start = text.size();
  size_t typed_units = 0;
  while (start > 0 && is_name_character(text[start - 1])) typed_units += units_of(text[--start]);
  const std::string typed = text.substr(start);
  const bool is_member = start > 0 && contains(".>", text.substr(start - 1, 1));

  Json targets = Json::array();
  for (const std::string& name : names_after(reading, std::string_view(text).substr(0, start))) {
    if (!name.starts_with(typed) || !is_identifier(name) || printable(name) != name) continue;
    if (name.starts_with('_') && typed.empty()) continue;
    if (targets.size() == kMostCompletions) break;
    targets.push_back(
        {{"label", name}, {"type", is_member ? "field" : "variable"}, {"length", typed_units}});
  }
  return targets;
}

}  // namespace pyext::dap
