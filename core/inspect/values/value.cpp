#include "inspect/values/value.h"

#include <algorithm>

#include "inspect/tensor/format.h"
#include "inspect/values/parts.h"

namespace pyext {
namespace {

using Arrays = std::vector<ArrayHandle>;

Value value_of(Values& values, Part part) {
  return part.content ? Value(values, std::move(*part.content)) : Value(std::move(part.text));
}

std::string summary_of(Values& values, const Arrays& arrays) {
  constexpr size_t kShown = 8;
  std::string text;
  for (Part& item : items_of(values, arrays, 0, kShown))
    text.append(text.empty() ? "" : ", ").append(value_of(values, std::move(item)).summary());
  return "[" + text + (arrays.size() > kShown ? ", …]" : "]");
}

}  // namespace

Values& Value::values() const {
  if (is_stale()) throw StaleError("value");
  return *values_.lock();
}

std::string Value::type() const {
  if (!content_) return "";
  Values& readers = values();
  if (const auto* object = std::get_if<cpython::Object>(&*content_))
    return readers.types().of(*object).name;
  const auto* view = std::get_if<tensor::View>(&*content_);
  return view ? view->kind : "list";
}

std::string Value::summary(size_t length) const {
  if (!content_) return text_;
  if (const auto* object = std::get_if<cpython::Object>(&*content_))
    return values().repr(*object, length);
  if (const auto* view = std::get_if<tensor::View>(&*content_))
    return tensor::summary(values().memory(), *view);
  return summary_of(values(), std::get<Arrays>(*content_));
}

size_t Value::child_count() const {
  if (!content_) return 0;
  Values& readers = values();
  if (const auto view = view_in(readers, *content_))
    return tensor::properties(readers.memory(), *view).size();
  return item_count(readers, *content_) + attributes_of(readers, *content_).found.size();
}

std::vector<NamedValue> Value::children(size_t first, size_t count) const {
  if (!content_) return {};
  Values& readers = values();
  std::vector<NamedValue> found;
  size_t position = 0;
  const auto wants_next = [&] { return position++ >= first && found.size() < count; };

  if (const auto view = view_in(readers, *content_)) {
    for (auto& [name, text] : tensor::properties(readers.memory(), *view)) {
      if (wants_next()) found.push_back({std::move(name), Value(std::move(text))});
    }
    return found;
  }
  const auto add = [&](Part& part) {
    std::string step = step_text(part.access);
    found.push_back({std::move(step), value_of(readers, std::move(part))});
  };
  for (Part& item : items_of(readers, *content_, first, count)) add(item);
  if (found.size() == count) return found;
  position = item_count(readers, *content_);
  for (Part& attribute : attributes_of(readers, *content_).found) {
    if (wants_next()) add(attribute);
  }
  return found;
}

}  // namespace pyext
