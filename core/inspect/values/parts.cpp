#include "inspect/values/parts.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "inspect/cpython/containers.h"
#include "inspect/cpython/objects.h"
#include "inspect/tensor/format.h"
#include "inspect/values/dict_keys.h"
#include "inspect/values/path.h"
#include "inspect/values/table.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

using cpython::Object;
using Kind = Access::Kind;

constexpr size_t kLongestKeyName = 60;
constexpr size_t kLongestKeyLiteral = 1000;
constexpr size_t kLongestLiteralTuple = 16;
constexpr int kDeepestLiteral = 3;

enum class Container : uint8_t { kNone, kSequence, kDeque, kMapping, kSet };

Container container_of(const cpython::Type& type) {
  if (type.derives_from("list") || type.derives_from("tuple")) return Container::kSequence;
  if (type.derives_from("collections.deque")) return Container::kDeque;
  if (type.derives_from("dict")) return Container::kMapping;
  const bool is_set = type.derives_from("set") || type.derives_from("frozenset");
  return is_set ? Container::kSet : Container::kNone;
}

// Whether Python makes an equal object of its repr.
bool has_literal(cpython::Types& types, Object object, int depth = 0) {
  const cpython::Python& python = types.python();
  const cpython::Type& type = types.of(object);
  if (!type.is_native()) return false;
  if (type.name == "float") return std::isfinite(python.read(object, python.layout.number.real));
  if (type.name == "int") return cpython::read_integer(python, object, 0).digit_count < 64;
  if (type.name != "tuple")
    return std::ranges::count(std::array{"str", "bytes", "bool", "NoneType"}, type.name) > 0;
  const auto items = cpython::sequence_items(python, object, kLongestLiteralTuple + 1);
  return depth < kDeepestLiteral && items.size() <= kLongestLiteralTuple &&
         std::ranges::all_of(
             items, [&](Object item) { return has_literal(types, item, depth + 1); });
}

// Empty if it has none, or a very long one.
std::string literal_of(Values& values, Object key) try {
  if (!has_literal(values.types(), key)) return "";
  std::string text = cpython::repr(values.types(), {}, key, kLongestKeyLiteral);
  return text.size() <= kLongestKeyLiteral ? text : "";
} catch (const ReadError& error) {
  log::failure("read a dict's key", error);
  return "";
}

Part keyed_part(Values& values, const cpython::Item& item, uint64_t position) {
  std::string literal = literal_of(values, item.key);
  std::string name =
      !literal.empty() && literal.size() <= 2 * kLongestKeyName
          ? fmt::format("[{}]", literal)
          : fmt::format("[{}] #{}", values.repr(item.key, kLongestKeyName), position);
  return {std::move(name), {Kind::kKey, position, item.key, std::move(literal)}, item.value};
}

Part numbered_part(Kind kind, uint64_t position, std::optional<ValueContent> content) {
  return {fmt::format("[{}]", position), {kind, position}, std::move(content)};
}

Part with_array(Part part, Values& values, ArrayHandle array) {
  try {
    if (array) part.content = values.read_array(array);
    if (!array) part.text = kEmptyOptionalText;
  } catch (const ReadError& error) {
    part.text = error.what();
  }
  return part;
}

// The items of a named tuple get the names of its fields.
void name_fields(cpython::Types& types, const cpython::Type& type, std::vector<Part>& items) {
  const cpython::Python& python = types.python();
  const Object fields = type.is_native() || !type.derives_from("tuple") || items.empty()
                            ? Object()
                            : types.class_attribute(type.address, "_fields");
  if (!fields || !cpython::has_type_flag(python, fields, python.layout.type_flag.is_tuple)) return;
  const auto names =
      cpython::sequence_items(python, fields, items.size(), items.front().access.position);
  for (size_t i = 0; i < names.size(); ++i) {
    if (cpython::has_type_flag(python, names[i], python.layout.type_flag.is_str))
      items[i].name = cpython::read_str(python, names[i]);
  }
}

std::vector<Part> items_of_object(Values& values, Object object, uint64_t first, size_t count) {
  cpython::Types& types = values.types();
  const cpython::Python& python = types.python();
  const cpython::Type& type = types.of(object);
  const Container container = container_of(type);
  std::vector<Part> items;
  if (Table* table = table_of(values, object)) {
    for (auto& [step, view] : table->columns(object, first, count))
      items.push_back({step, {Kind::kColumn, first++, {}, step}, std::move(view)});
  } else if (container == Container::kMapping) {
    for (const cpython::Item& item : cpython::mapping_page(types, object, first, count))
      items.push_back(keyed_part(values, item, first++));
  } else if (container == Container::kSet) {
    for (const cpython::Item& item : cpython::set_page(python, object, first, count)) {
      items.push_back(numbered_part(Kind::kSetMember, first++, item.key));
      items.back().access.key = item.key;
    }
  } else if (container != Container::kNone) {
    for (const Object item : container == Container::kDeque
                                 ? cpython::deque_page(python, object, first, count)
                                 : cpython::sequence_items(python, object, count, first)) {
      items.push_back(numbered_part(Kind::kIndex, first++, item));
    }
    name_fields(types, type, items);
  }
  return items;
}

// Keeps the first attribute of each name.
class AttributeList {
 public:
  explicit AttributeList(AttributeParts& parts) : parts_(parts) {}

  void add(const std::string& name, Object value, bool is_internal = false) {
    if (!value || !names_.insert(name).second) return;
    parts_.found.push_back({.name = name,
                            .access = {.kind = Kind::kAttribute, .text = name},
                            .content = value,
                            .is_internal = is_internal});
  }

  void add(const cpython::Types::Attributes& attributes, bool are_internal) {
    parts_.complete = parts_.complete && attributes.complete;
    for (const auto& [name, value] : attributes.found)
      add(name, value, are_internal && name.starts_with('_'));
  }

  void add_closure(cpython::Types& types, Object function) {
    uint64_t position = 0;
    for (const cpython::Variable& each : cpython::read_closure(types, function)) {
      if (each.value && names_.insert(each.name).second)
        parts_.found.push_back({each.name, {Kind::kCell, position}, each.value});
      ++position;
    }
  }

 private:
  AttributeParts& parts_;
  std::set<std::string> names_;
};

void add_attributes(Values& values, Object object, size_t limit, AttributeList list) {
  cpython::Types& types = values.types();
  const cpython::Type& type = types.of(object);
  if (type.derives_from("function")) {
    list.add_closure(types, object);
  } else {
    for (const auto& [name, value] : built_in_attributes(types, object)) list.add(name, value);
    // Such as a bound method's self, and the arguments of a functools.partial.
    for (const cpython::Type::Member& member : type.members) {
      if (member.name != "__dict__" && member.name != "__weakref__")
        list.add(member.name, values.memory().read<Object>(object + member.offset));
    }
  }
  list.add(values.attributes(object, limit), false);
  if (values.members_of(object)) list.add(types.attributes(object, limit), true);
}

[[noreturn]] void refuse_gone_part() {
  throw Error("that item is no longer there.");
}

Object member_of_set(const cpython::Python& python, Object set, const Access& access) {
  constexpr size_t kMostCompared = 100'000;
  const auto has_it = [&](const std::vector<cpython::Item>& items) {
    return std::ranges::count(items, access.key, &cpython::Item::key) > 0;
  };
  if (!has_it(cpython::set_page(python, set, access.position, 1)) &&
      !has_it(cpython::set_items(python, set, kMostCompared).found)) {
    refuse_gone_part();
  }
  return access.key;
}

}  // namespace

std::optional<tensor::View> view_in(Values& values, const ValueContent& value) {
  if (const auto* view = std::get_if<tensor::View>(&value)) return *view;
  const auto* object = std::get_if<Object>(&value);
  return object ? values.view_of(*object) : std::nullopt;
}

uint64_t item_count(Values& values, const ValueContent& value) {
  if (const auto* arrays = std::get_if<std::vector<ArrayHandle>>(&value)) return arrays->size();
  if (const auto view = view_in(values, value)) {
    const bool has_rows =
        tensor::shows_elements(*view) && !view->shape.empty() && view->count() > 0;
    return has_rows ? static_cast<uint64_t>(view->shape.front()) : 0;
  }
  const cpython::Python& python = values.types().python();
  const auto object = std::get<Object>(value);
  if (Table* table = table_of(values, object)) return table->column_count(object);
  switch (container_of(values.types().of(object))) {
    case Container::kSequence:
      return cpython::sequence_size(python, object);
    case Container::kDeque:
      return cpython::read_deque(python, object, 0).size;
    case Container::kMapping:
      return cpython::Dict::of(python, object).read(0).total;
    case Container::kSet:
      return cpython::set_items(python, object, 0).total;
    case Container::kNone:
      break;
  }
  return 0;
}

std::vector<Part> items_of(Values& values, const ValueContent& value, uint64_t first,
                           size_t count) {
  const uint64_t total = item_count(values, value);
  if (first >= total) return {};
  count = std::min<uint64_t>(count, total - first);
  std::vector<Part> items;
  if (const auto* arrays = std::get_if<std::vector<ArrayHandle>>(&value)) {
    for (uint64_t i = first; i < first + count; ++i)
      items.push_back(with_array(numbered_part(Kind::kIndex, i, {}), values, (*arrays)[i]));
  } else if (const auto view = view_in(values, value)) {
    for (uint64_t i = first; i < first + count; ++i)
      items.push_back(numbered_part(Kind::kRow, i, tensor::slice(*view, std::to_string(i))));
  } else {
    items = items_of_object(values, std::get<Object>(value), first, count);
  }
  return items;
}

AttributeParts attributes_of(Values& values, const ValueContent& value, size_t limit) {
  AttributeParts parts;
  if (const auto view = view_in(values, value); view && view->grad) {
    parts.found.push_back(
        with_array({"grad", {.kind = Kind::kAttribute, .text = "grad"}}, values, view->grad));
  }
  if (const auto* object = std::get_if<Object>(&value))
    add_attributes(values, *object, limit, AttributeList(parts));
  return parts;
}

std::vector<cpython::Types::Attribute> built_in_attributes(cpython::Types& types, Object object) {
  const cpython::Python& python = types.python();
  const auto& holder = python.layout.holder;
  const cpython::Type& type = types.of(object);
  std::vector<cpython::Types::Attribute> found;
  if (type.derives_from("cell")) found = {{"cell_contents", python.read(object, holder.cell)}};
  if (type.derives_from("BaseException")) {
    found = {{"args", python.read(object, holder.exception_arguments)},
             {"__cause__", python.read(object, holder.exception_cause)},
             {"__context__", python.read(object, holder.exception_context)}};
  }
  std::erase_if(found, [](const auto& attribute) { return !attribute.value; });
  return found;
}

ValueContent part_at(Values& values, const ValueContent& value, const Access& access) {
  const auto* object = std::get_if<Object>(&value);
  if (access.kind == Kind::kAttribute) return follow(values, value, {"", {{true, access.text}}});
  if (access.kind == Kind::kColumn) return follow(values, value, parse_path("_" + access.text));
  if (access.kind == Kind::kIndex || access.kind == Kind::kRow) {
    std::vector<Part> items = items_of(values, value, access.position, 1);
    if (items.empty() || items[0].access.kind != access.kind) refuse_gone_part();
    std::optional<ValueContent> content = std::move(items[0].content);
    if (!content) refuse_gone_part();
    return std::move(*content);
  }
  if (!object) refuse_gone_part();
  cpython::Types& types = values.types();
  if (access.kind == Kind::kKey)
    return value_for_key(values, *object, access.text.empty() ? hex(access.key) : access.text);
  if (container_of(types.of(*object)) == Container::kSet && access.kind == Kind::kSetMember)
    return member_of_set(types.python(), *object, access);
  if (!types.of(*object).derives_from("function") || access.kind != Kind::kCell) refuse_gone_part();
  const std::vector<cpython::Variable> cells = cpython::read_closure(types, *object);
  if (access.position >= cells.size() || !cells[access.position].value) refuse_gone_part();
  return cells[access.position].value;
}

std::string step_text(const Access& access) {
  switch (access.kind) {
    case Kind::kAttribute:
      return "." + access.text;
    case Kind::kColumn:
      return access.text;
    case Kind::kCell:
      return fmt::format(".__closure__[{}].cell_contents", access.position);
    case Kind::kKey:
      return fmt::format("[{}]", access.text.empty() ? hex(access.key) : access.text);
    case Kind::kSetMember:
      return hex(access.key);
    case Kind::kIndex:
    case Kind::kRow:
      break;
  }
  return fmt::format("[{}]", access.position);
}

}  // namespace pyext
