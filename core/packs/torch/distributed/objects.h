#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/cpython/dicts.h"
#include "inspect/cpython/frames.h"
#include "inspect/cpython/types.h"

namespace pyext::torch::distributed {

// Reads Python objects whose types differ between releases and programs. A null object, or one of
// another type, gives an empty result. A damaged one throws ReadError.
class Objects {
 public:
  explicit Objects(cpython::Types& types) : types_(types) {}

  const cpython::Python& python() const { return types_.python(); }

  cpython::Object module(std::string_view name) const;
  // Of an instance or a module.
  cpython::Object attribute(cpython::Object object, std::string_view name) const;
  cpython::Object variable(const cpython::Frame& frame, std::string_view name) const;
  // A variable of an enclosing function that a function uses.
  cpython::Object captured(cpython::Object function, std::string_view name) const;

  bool is_none(cpython::Object object) const { return !object || is(object, "NoneType"); }
  // Of an int or a bool that is not negative.
  std::optional<int> number(cpython::Object object) const;
  std::string text(cpython::Object object) const;
  // Of a list or a tuple. These two throw ReadError rather than leave anything out.
  std::vector<cpython::Object> elements(cpython::Object sequence, size_t limit) const;
  std::vector<cpython::Item> items(cpython::Object dict, size_t limit) const;
  // The C++ object behind an instance of a class that pybind11 binds. Check its type.
  Address bound_object(cpython::Object instance) const;

 private:
  bool is(cpython::Object object, std::string_view type) const {
    return object && types_.of(object).derives_from(type);
  }

  cpython::Types& types_;
};

}  // namespace pyext::torch::distributed
