#include "packs/numpy/properties.h"

namespace pyext::numpy {
namespace {

using tensor::Property;

std::string dtype_repr(const tensor::View& view) {
  using Kind = tensor::DType::Kind;
  const tensor::DType& dtype = view.dtype;
  const int64_t size = element_size(view);
  // The other types come from packages such as ml_dtypes.
  const bool is_numpys = !dtype.can_be_nan() || dtype.name == "float16" || dtype.part_size() >= 4;
  if (!is_numpys) return fmt::format("dtype({})", dtype.name);
  if (!view.big_endian) return fmt::format("dtype('{}')", dtype.name);
  const char integer = dtype.kind == Kind::kSigned ? 'i' : 'u';
  const char other = dtype.kind == Kind::kFloat ? 'f' : 'c';
  return fmt::format("dtype('>{}{}')", dtype.is_integer() ? integer : other, size);
}

class ArrayProperties final : public tensor::Properties {
 public:
  std::optional<Property> read(const tensor::View& view, std::string_view name,
                               std::string_view argument) const override {
    if (name == "size") return Property::number(element_count(view));
    if (name == "strides") return Property::tuple(with_exact_layout(view).strides);
    if (name == "dtype") return Property{view.dtype.name, dtype_repr(view)};
    if (name == "dtype.name" && element_size(view) > 0) return Property::str(view.dtype.name);
    if (name == "device") return Property::str("cpu");
    if (name == "ctypes.data") return Properties::read(view, "data_ptr()", argument);
    return name.ends_with("()") ? std::nullopt : Properties::read(view, name, argument);
  }
};

}  // namespace

const tensor::Properties& properties() {
  static const ArrayProperties kProperties;
  return kProperties;
}

}  // namespace pyext::numpy
