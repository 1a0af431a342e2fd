#pragma once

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

// One library's attributes and methods. This class itself has those of Python's memoryview, and
// "dtype", "device" and "data_ptr()".
class Properties {
 public:
  virtual ~Properties() = default;

  // `name` is such as "shape", "device.type" or "size()", and `argument` is what stood between the
  // parentheses. Nothing if it is unknown. Throws an Error if this view has no value for it.
  virtual std::optional<Property> read(const View& view, std::string_view name,
                                       std::string_view argument) const;
};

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
