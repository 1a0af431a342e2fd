#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "inspect/values/values.h"

namespace pyext {

// A frame or value was used after the program had run on.
class StaleError : public Error {
 public:
  explicit StaleError(std::string_view what)
      : Error("this {} is from an earlier stop, and the program has run since.", what) {}
};

struct NamedValue;

// A variable, or a part of one: a Python object, an array of any library, or a list of arrays.
// Making one reads nothing. Each method reads only what it returns, and throws a StaleError once
// the stop has ended.
class Value {
 public:
  Value(Values& values, ValueContent content)
      : values_(values.weak_from_this()), content_(std::move(content)) {}
  // One that is only a text, such as the dtype of an array. It never becomes stale.
  explicit Value(std::string text) : text_(std::move(text)) {}

  bool is_stale() const { return content_ && values_.expired(); }

  // "dict" or "Tensor"; empty for a text.
  std::string type() const;
  // One line. The text of a Python object is cut after `length` characters.
  std::string summary(size_t length = kListedLength) const;
  // At most `count`, from the one at position `first` on. Each name is the step that leads to the
  // child, such as "[0]" or ".weight". A member of a set is named by its address. The children of
  // an array are its properties, such as "shape".
  // parts.h tells items from attributes, and also has an array's elements.
  std::vector<NamedValue> children(size_t first, size_t count) const;
  size_t child_count() const;

 private:
  Values& values() const;

  std::weak_ptr<Values> values_;
  std::optional<ValueContent> content_;
  std::string text_;
};

struct NamedValue {
  std::string name;
  Value value;
};

}  // namespace pyext
