#pragma once

#include <string>

#include "inspect/tensor/properties.h"

namespace pyext::numpy {

// The attributes of an ndarray that only describe it.
class ArrayProperties final : public tensor::Properties {
 public:
  // For plain numbers.
  explicit ArrayProperties(bool is_masked_array) : is_masked_array_(is_masked_array) {}
  // For other elements. `text` is empty if pyext cannot write them.
  ArrayProperties(bool is_masked_array, std::string dtype_repr, tensor::ElementText text)
      : Properties(std::move(text)),
        is_masked_array_(is_masked_array),
        dtype_repr_(std::move(dtype_repr)) {}

  std::optional<tensor::Property> read(const tensor::View& view, std::string_view name,
                                       std::string_view argument) const override;
  bool is_written_in_python() const override { return is_masked_array_; }
  std::optional<tensor::View> array_attribute(const tensor::View& view,
                                              std::string_view name) const override;

 private:
  bool is_masked_array_;
  std::string dtype_repr_;
};

const tensor::Properties& properties_of_numbers(bool is_masked_array);

}  // namespace pyext::numpy
