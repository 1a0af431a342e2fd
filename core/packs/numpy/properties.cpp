#include "packs/numpy/properties.h"

namespace pyext::numpy {
namespace {

using tensor::Property;

std::string repr_of_number_type(const tensor::View& view) {
  using Kind = tensor::DType::Kind;
  const tensor::DType& dtype = view.dtype;
  if (dtype.kind == Kind::kOpaque) throw Error("{}. Use py-eval.", tensor::kOpaqueType);
  // The other types come from packages such as ml_dtypes.
  const bool is_numpys = !dtype.can_be_nan() || dtype.name == "float16" || dtype.part_size() >= 4;
  if (!is_numpys) return fmt::format("dtype({})", dtype.name);
  if (!view.big_endian) return fmt::format("dtype('{}')", dtype.name);
  const char integer = dtype.kind == Kind::kSigned ? 'i' : 'u';
  const char other = dtype.kind == Kind::kFloat ? 'f' : 'c';
  return fmt::format("dtype('>{}{}')", dtype.is_integer() ? integer : other, dtype.size);
}

}  // namespace

std::optional<Property> ArrayProperties::read(const tensor::View& view, std::string_view name,
                                              std::string_view argument) const {
  if (name == "size") return Property::number(element_count(view));
  if (name == "strides") return Property::tuple(with_exact_layout(view).strides);
  if (name == "dtype")
    return Property{view.dtype.name, dtype_repr_.empty() ? repr_of_number_type(view) : dtype_repr_};
  if (name == "dtype.name" && view.dtype.kind != tensor::DType::Kind::kOpaque)
    return Property::str(view.dtype.name);
  if (name == "device") return Property::str("cpu");
  if (name == "ctypes.data") return Properties::read(view, "data_ptr()", argument);
  return name.ends_with("()") ? std::nullopt : Properties::read(view, name, argument);
}

std::optional<tensor::View> ArrayProperties::array_attribute(const tensor::View& view,
                                                             std::string_view name) const {
  if (view.mask && name == "mask") return *view.mask;
  if (!is_masked_array_ || name != "data") return std::nullopt;
  tensor::View data = view;
  data.kind = "ndarray";
  data.mask = nullptr;
  return data;
}

const tensor::Properties& properties_of_numbers(bool is_masked_array) {
  static const ArrayProperties kPlain(false);
  static const ArrayProperties kMasked(true);
  return is_masked_array ? kMasked : kPlain;
}

}  // namespace pyext::numpy
