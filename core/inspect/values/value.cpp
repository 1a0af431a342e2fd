#include "inspect/values/value.h"

#include <algorithm>

#include "inspect/tensor/format.h"
#include "inspect/values/object_children.h"

namespace pyext {
namespace {

using Arrays = std::vector<ArrayHandle>;

Value item_of(Values& values, ArrayHandle array) {
  try {
    return array ? Value(values, values.read_array(array)) : Value(std::string(kEmptyOptionalText));
  } catch (const ReadError& error) {
    return Value(error.what());
  }
}

std::string summary_of(Values& values, const Arrays& arrays) {
  constexpr size_t kShown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(arrays.size(), kShown); ++i)
    text.append(i > 0 ? ", " : "").append(item_of(values, arrays[i]).summary());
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

std::vector<NamedValue> Value::children(size_t first, size_t count) const {
  if (!content_) return {};
  Values& readers = values();
  std::vector<NamedValue> found;
  size_t position = 0;
  const auto wants_next = [&] { return position++ >= first && found.size() < count; };

  if (const auto* object = std::get_if<cpython::Object>(&*content_)) {
    if (auto view = readers.view_of(*object))
      return Value(readers, std::move(*view)).children(first, count);
    const size_t limit = std::min(first, SIZE_MAX / 4) + std::min(count, SIZE_MAX / 4);
    for_each_child(readers, *object, limit, [&](const Child& child) {
      if (wants_next()) found.push_back({child.path(readers, ""), Value(readers, child.object)});
    });
  } else if (const auto* view = std::get_if<tensor::View>(&*content_)) {
    for (auto& [name, text] : tensor::properties(readers.memory(), *view)) {
      if (wants_next()) found.push_back({std::move(name), Value(std::move(text))});
    }
  } else {
    const auto& arrays = std::get<Arrays>(*content_);
    for (size_t i = first; i < arrays.size() && found.size() < count; ++i)
      found.push_back({fmt::format("[{}]", i), item_of(readers, arrays[i])});
  }
  return found;
}

}  // namespace pyext
