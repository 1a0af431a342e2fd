#include "packs/torch/properties.h"

#include "support/text.h"

namespace pyext::torch {
namespace {

using tensor::Property;

Property strides_in_elements(const tensor::View& view) {
  std::vector<int64_t> strides = with_exact_layout(view).strides;
  for (int64_t& stride : strides) stride /= element_size(view);
  return Property::tuple(std::move(strides));
}

// For size(dim) and stride(dim).
std::optional<Property> whole_or_one(const Property& tuple, std::string_view argument) {
  if (argument.empty()) return tuple;
  if (argument.starts_with("dim=")) argument.remove_prefix(4);
  return parse_signed(argument) ? std::optional(tuple[argument]) : std::nullopt;
}

std::optional<Property> device_property(const tensor::View& view, std::string_view name) {
  const auto parts = split(view.device, ':');
  const std::string type(parts.at(0));
  if (name == "device.type") return Property::str(type);
  if (name == "is_cuda") return Property::truth(type == "cuda");
  if (name != "device") return std::nullopt;
  return Property{view.device, parts.size() == 1
                                   ? fmt::format("device(type='{}')", type)
                                   : fmt::format("device(type='{}', index={})", type, parts[1])};
}

class TensorProperties final : public tensor::Properties {
 public:
  std::optional<Property> read(const tensor::View& view, std::string_view name,
                               std::string_view argument) const override {
    if (name == "shape" || name == "size()")
      return whole_or_one(Property::tuple(with_shape(view).shape, "torch.Size"), argument);
    if (name == "stride()") return whole_or_one(strides_in_elements(view), argument);
    if (!argument.empty()) return std::nullopt;
    if (name == "dim()" || name == "ndimension()") name = "ndim";
    if (name == "nelement()") name = "numel()";
    if (name == "element_size()") name = "itemsize";
    if (name == "dtype") return Property{view.dtype.name, "torch." + view.dtype.name};
    if (name == "requires_grad") return Property::truth(view.requires_grad);
    if (name == "is_contiguous()") return Property::truth(with_exact_layout(view).is_contiguous());
    if (name == "data_ptr()" && element_count(view) == 0) return Property::number(0);
    if (name.starts_with("device") || name == "is_cuda")
      return view.device.empty() ? std::nullopt : device_property(view, name);
    return Properties::read(view, name, argument);
  }
};

}  // namespace

const tensor::Properties& properties() {
  static const TensorProperties kProperties;
  return kProperties;
}

}  // namespace pyext::torch
