#include "inspect/values/path.h"

#include <algorithm>
#include <cctype>

#include "inspect/cpython/containers.h"
#include "inspect/cpython/objects.h"
#include "inspect/tensor/properties.h"
#include "inspect/values/array_objects.h"
#include "inspect/values/dict_keys.h"
#include "inspect/values/parts.h"
#include "inspect/values/table.h"
#include "support/text.h"

namespace pyext {
namespace {

using cpython::Object;

constexpr size_t kMostFields = 65'536;  // of a named tuple
constexpr std::array kDescriptorTypes{"function", "property", "classmethod", "staticmethod"};

std::string take_name(std::string_view& text) {
  const auto* const end = std::ranges::find_if_not(
      text, [](unsigned char c) { return std::isalnum(c) || c == '_' || c >= 0x80; });
  std::string name(text.begin(), end);
  text.remove_prefix(name.size());
  return name;
}

size_t position_in(size_t size, std::string_view subscript) {
  const auto index = parse_signed(subscript);
  if (!index) throw Error("it takes one whole number as an index");
  const auto position = static_cast<size_t>(*index) + (*index < 0 ? size : 0);
  if (position >= size) throw Error("it has only {}", count_of(size, "item"));
  return position;
}

class Follower {
 public:
  Follower(Values& values, const Step& step, Overrides overrides)
      : values_(values), step_(step), overrides_(overrides) {}

  ValueContent operator()(const tensor::View& view) const {
    const tensor::Properties& library = tensor::properties_of(view);
    if (!step_.is_attribute) return library.subscript(view, step_.text);
    if (auto array = library.array_attribute(view, step_.text)) return std::move(*array);
    if (step_.text == "data") {
      tensor::View data = tensor::slice(view, "...");
      data.requires_grad = false;
      if (data.kind == "Parameter") data.kind = "Tensor";
      return data;
    }
    if (step_.text != "grad")
      throw NeedsCode(
          "of a {}, pyext reads only slices, .data, .grad and facts such as .shape. Use py-eval",
          view.kind);
    if (!view.grad) throw Error("it has no gradient");
    tensor::View gradient = values_.read_array(view.grad);
    // One that wraps another array keeps it in an attribute.
    const Object wrapper = gradient.has_values() ? Object() : object_of_array(values_, view.grad);
    return wrapper ? ValueContent(wrapper) : std::move(gradient);
  }

  ValueContent operator()(const std::vector<ArrayHandle>& tensors) const {
    return values_.read_array(tensors[position_in(tensors.size(), step_.text)]);
  }

  ValueContent operator()(Object object) const {
    if (overrides_ == Overrides::kRefuse && is_overridden(object))
      throw NeedsCode("its class has code of its own for that");
    if (step_.is_attribute) {
      if (const Object own = own_attribute(object)) return own;
    }
    if (const auto view = values_.view_of(object)) return (*this)(*view);
    if (Table* table = table_of(values_, object)) {
      if (!step_.is_attribute) return table->by_label(object, step_.text);
      const bool is_of_class = !!types().class_attribute(types().of(object).address, step_.text);
      if (auto column = is_of_class ? std::nullopt : table->by_name(object, step_.text))
        return std::move(*column);
    }
    return step_.is_attribute ? class_attribute(object) : item(object);
  }

 private:
  cpython::Types& types() const { return values_.types(); }
  const cpython::Python& python() const { return types().python(); }

  bool has_python_method(Object object, std::string_view name) const {
    const Object found = types().class_attribute(types().of(object).address, name);
    return found && types().of(found).derives_from("function");
  }

  // What Python gives for such an attribute of a class is not the attribute itself.
  bool is_descriptor(Object attribute) const {
    const cpython::Type& type = types().of(attribute);
    // From 3.12 the dicts of the built-in types are not found.
    return type.name != "member_descriptor" &&
           (types().class_attribute(type.address, "__get__") || type.name.ends_with("descriptor") ||
            std::ranges::any_of(kDescriptorTypes,
                                [&](auto name) { return type.derives_from(name); }));
  }

  bool is_overridden(Object object) const {
    if (!step_.is_attribute)
      return has_python_method(object, "__getitem__") && !values_.members_of(object);
    if (has_python_method(object, "__getattribute__")) return true;
    const cpython::Type& type = types().of(object);
    const Object found =
        types().class_attribute(type.derives_from("type") ? object : type.address, step_.text);
    if (!found || !is_descriptor(found)) return false;
    // Of an array, pyext reads some of the library's own attributes, and refuses the others.
    return !values_.view_of(object) || types().of(found).name != "getset_descriptor";
  }

  Object own_attribute(Object object) const {
    const cpython::Type& type = types().of(object);
    if (step_.text == "__class__") return type.address;
    if (type.derives_from("type")) return types().class_attribute(object, step_.text);
    for (const auto& [name, value] : built_in_attributes(types(), object)) {
      if (name == step_.text) return value;
    }
    if (const Object own = types().own_attribute(object, step_.text)) return own;
    if (Members* members = values_.members_of(object)) return members->member(object, step_.text);
    return type.derives_from("tuple") ? field_of_named_tuple(object, type) : Object();
  }

  Object field_of_named_tuple(Object tuple, const cpython::Type& type) const {
    const Object fields = types().class_attribute(type.address, "_fields");
    if (!fields) return {};
    const std::vector<Object> names = cpython::sequence_items(python(), fields, kMostFields);
    const std::vector<Object> items = cpython::sequence_items(python(), tuple, names.size());
    for (size_t i = 0; i < items.size(); ++i) {
      if (cpython::str_equals(python(), names[i], step_.text)) return items[i];
    }
    return {};
  }

  Object class_attribute(Object object) const {
    const cpython::Type& type = types().of(object);
    const Object found = types().class_attribute(type.address, step_.text);
    const std::string kind = found ? types().of(found).name : "member_descriptor";
    if (!found && has_python_method(object, "__getattr__"))
      throw NeedsCode("this {} has no such attribute stored", type.name);
    if (kind == "member_descriptor") throw Error("this {} has no such attribute stored", type.name);
    if (contains(kind, "property") || kind == "getset_descriptor" ||
        has_python_method(found, "__get__")) {
      throw NeedsCode("that is a property, and pyext runs no code in the target. Use py-eval");
    }
    return found;
  }

  Object item(Object object) const {
    const cpython::Type& type = types().of(object);
    if (type.derives_from("list") || type.derives_from("tuple")) {
      const size_t position = position_in(cpython::sequence_size(python(), object), step_.text);
      return cpython::sequence_items(python(), object, 1, position).at(0);
    }
    if (type.derives_from("collections.deque")) {
      const uint64_t size = cpython::read_deque(python(), object, 0).size;
      return cpython::deque_item(python(), object, position_in(size, step_.text));
    }
    if (type.derives_from("dict")) return value_for_key(values_, object, step_.text);
    Members* members = values_.members_of(object);
    if (!members)
      throw NeedsCode("indexing a {} would run code in the target. Use py-eval", type.name);
    const auto key = unquoted(step_.text);
    const uint64_t child_count = key ? 0 : members->child_count(object);
    const Object member = child_count > 0
                              ? members->child(object, position_in(child_count, step_.text))
                              : members->member(object, key.value_or(step_.text));
    if (!member) throw Error("it has no such member");
    return member;
  }

  Values& values_;
  const Step& step_;
  Overrides overrides_;
};

// For `value.attribute[subscript]`, if that is how a value with labels takes positions.
std::optional<ValueContent> by_position(Values& values, const ValueContent& value,
                                        std::string_view attribute, std::string_view subscript) {
  if (const auto view = view_in(values, value)) {
    const tensor::Properties& library = tensor::properties_of(*view);
    if (library.position_attribute() != attribute) return std::nullopt;
    return library.by_position(*view, subscript);
  }
  const auto* object = std::get_if<Object>(&value);
  Table* table = object ? table_of(values, *object) : nullptr;
  if (!table || table->position_attribute() != attribute) return std::nullopt;
  return table->by_position(*object, subscript);
}

}  // namespace

bool is_name(std::string_view text) {
  const std::string name = take_name(text);
  return text.empty() && !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0]));
}

Path parse_path(std::string_view expression) {
  std::string_view rest = trim(expression);
  Path path{take_name(rest), {}};
  bool valid = !path.name.empty() && !std::isdigit(static_cast<unsigned char>(path.name[0]));
  while (valid && !rest.empty()) {
    const size_t length = rest.starts_with('[') ? bracketed_length(rest) : 0;
    if (rest.starts_with('.')) {
      rest.remove_prefix(1);
      path.steps.push_back({true, take_name(rest)});
    } else if (length > 0) {
      path.steps.push_back({false, std::string(trim(rest.substr(1, length - 2)))});
      rest.remove_prefix(length);
    } else {
      valid = false;
    }
    valid = valid && !path.steps.back().text.empty();
  }
  if (!valid) {
    throw NeedsCode(
        "pyext runs no code, so it cannot evaluate \"{}\". Give a name with attributes and "
        "subscripts, such as self.layers[0].weight, or use py-eval.",
        expression);
  }
  return path;
}

std::string key_text(Values& values, Object key) {
  constexpr size_t kLongestShown = 60;
  std::string text = values.repr(key, kLongestShown);
  const bool plain = values.types().of(key).is_native() && !contains(text, "…") &&
                     !contains(text, "\\") && !contains(text, "<");
  return plain ? text : hex(key);
}

ValueContent follow(Values& values, ValueContent value, const Path& path, Overrides overrides) {
  std::string walked = path.name;
  for (size_t i = 0; i < path.steps.size(); ++i) {
    const Step& step = path.steps[i];
    walked += step.is_attribute ? "." + step.text : "[" + step.text + "]";
    try {
      const bool is_indexed =
          step.is_attribute && i + 1 < path.steps.size() && !path.steps[i + 1].is_attribute;
      auto part =
          is_indexed ? by_position(values, value, step.text, path.steps[i + 1].text) : std::nullopt;
      if (part) walked += "[" + path.steps[++i].text + "]";
      value = part ? std::move(*part) : std::visit(Follower(values, step, overrides), value);
    } catch (const NeedsCode& error) {
      throw NeedsCode("cannot read {}: {}.", walked, error.what());
    } catch (const Error& error) {
      const std::string_view why = error.what();
      throw Error("cannot read {}: {}{}", walked, why, why.ends_with('.') ? "" : ".");
    }
  }
  return value;
}

}  // namespace pyext
