#pragma once

#include <optional>
#include <string>

#include "inspect/values/values.h"
#include "packs/numpy/descriptor.h"
#include "packs/numpy/float_style.h"

namespace pyext::numpy {

// Writes values as the target's release of NumPy does. All methods throw ReadError.
class Texts {
 public:
  explicit Texts(Values& values);

  // Whether element() knows the type.
  bool can_write(const Descriptor& type) const;
  // One element, as in the repr of an array: "'cat'" or "(1, 2.0)". In elements.cpp.
  std::string element(const Descriptor& type, Address address) const;
  // The repr of a scalar; nothing for any other object. In scalars.cpp.
  std::optional<std::string> scalar(cpython::Object object, const cpython::Type& type) const;

  static bool is_scalar(const cpython::Type& type);

 private:
  // `budget` is how many more elements may be written.
  std::string element(const Descriptor& type, Address address, int& budget) const;
  std::string structure(const Descriptor& type, Address address, int& budget) const;
  std::string subarray(const Descriptor& type, std::span<const cpython::Object> shape,
                       Address& address, int& budget) const;
  std::string number(const Descriptor& type, Address address) const;
  std::string variable_string(const Descriptor& type, Address address) const;

  std::optional<std::string> number_scalar(std::string_view name, Address value) const;
  std::string time_scalar(std::string_view name, Address value) const;
  std::string void_scalar(std::string_view name, Address body) const;

  Values& values_;
  const cpython::Python& python_;
  std::pair<uint64_t, uint64_t> release_;
  FloatStyle floats_;
};

}  // namespace pyext::numpy
