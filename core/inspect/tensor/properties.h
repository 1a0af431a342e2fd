#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "inspect/tensor/view.h"

// What Python gives for x.shape, x.size(0) and the like, worked out from a View.
namespace pyext::tensor {

struct Property {
  // A truth value is 0 or 1. A dtype or a device is its name, as in a summary.
  std::variant<int64_t, std::vector<int64_t>, std::string> value;
  std::string text;        // as repr() gives it
  std::string tuple_type;  // of a tuple that is not a plain one, and of its slices

  static Property number(int64_t number);
  static Property truth(bool truth);
  static Property tuple(std::vector<int64_t> items, std::string type = "");
  static Property str(const std::string& text);

  // Of a tuple, for an index or a slice. Throws an Error.
  Property operator[](std::string_view subscript) const;
};

// The text of an element that is no plain number, such as a string or a date. Throws ReadError.
using ElementText = std::function<std::string(Address)>;

// One library's attributes and methods. This class itself has those of Python's memoryview, and
// "dtype", "device" and "data_ptr()".
class Properties {
 public:
  Properties() = default;
  // Such an object reads the target, so a pack's reader owns it, and it ends with the stop.
  explicit Properties(ElementText text) : element_text_(std::move(text)) {}
  virtual ~Properties() = default;

  // `name` is such as "shape", "device.type" or "size()", and `argument` is what stood between the
  // parentheses. Nothing if it is unknown. Throws an Error if this view has no value for it.
  virtual std::optional<Property> read(const View& view, std::string_view name,
                                       std::string_view argument) const;
  // Whether the library itself defines those in Python, so that this is no sign of an override.
  virtual bool is_written_in_python() const { return false; }

  // For `view.name`, where that is an array again.
  virtual std::optional<View> array_attribute(const View&, std::string_view /*name*/) const {
    return {};
  }
  // For `view[subscript]`. Throws an Error.
  virtual View subscript(const View& view, std::string_view text) const {
    return slice(view, text);
  }
  // Where subscripts are labels: the attribute whose subscripts are positions.
  virtual std::string_view position_attribute() const { return ""; }
  virtual View by_position(const View& view, std::string_view text) const {
    return slice(view, text);
  }

  virtual std::string_view masked_text() const { return "--"; }
  // Empty for plain numbers.
  const ElementText& element_text() const { return element_text_; }

 private:
  ElementText element_text_;
};

// The view's own, or else the plain ones.
const Properties& properties_of(const View& view);

std::optional<Property> read_property(const View& view, std::string_view name,
                                      std::string_view argument);

// For the packs. Each throws an Error if the view does not have it.
const View& with_shape(const View& view);
const View& with_exact_layout(const View& view);
const View& with_shape(View&& view) = delete;
const View& with_exact_layout(View&& view) = delete;
int64_t element_size(const View& view);
int64_t element_count(const View& view);

}  // namespace pyext::tensor
