#include "packs/torch/python_values.h"

#include <fmt/ranges.h>

#include "inspect/cpython/classes.h"
#include "inspect/cpython/objects.h"
#include "inspect/values/inner_repr.h"
#include "packs/torch/properties.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

// THPDtype and its like have an enumerator of one byte, and then the name.
std::string name_after_enumerator(const cpython::Python& python, cpython::Object object) {
  constexpr size_t kNameBytes = 64;
  return printable(
      python.memory.read_string(object + python.layout.object.header_size + 1, kNameBytes));
}

std::string device_repr(const cpython::Python& python, Tensors& tensors, cpython::Object object) {
  struct Device {
    uint8_t type;
    int8_t index;
  };
  const auto [type, index] = cpython::read_body<Device>(python, object);
  const tensor::View on_device{.device = tensors.device_name(type, index)};
  return properties().read(on_device, "device", "").value_or(tensor::Property{}).text;
}

}  // namespace

std::optional<std::string> small_value_text(Values& values, Tensors& tensors,
                                            cpython::Object object, const cpython::Type& type) {
  if (!type.name.starts_with("torch.")) return std::nullopt;
  const cpython::Python& python = values.types().python();
  if (type.name == "torch.dtype" || type.name == "torch.qscheme" || type.name == "torch.layout" ||
      type.name == "torch.memory_format") {
    const std::string name = name_after_enumerator(python, object);
    return name.starts_with("torch.") ? name : "torch." + name;
  }
  if (type.name == "torch.device" && tensors.has_layout())
    return device_repr(python, tensors, object);
  if (type.name != "torch.Size" || cpython::sequence_size(python, object) > tensor::kMaxRank)
    return std::nullopt;
  std::vector<std::string> sizes;
  for (const cpython::Object size : cpython::sequence_items(python, object, tensor::kMaxRank))
    sizes.push_back(inner_repr(values, size));
  return fmt::format("torch.Size([{}])", fmt::join(sizes, ", "));
}

std::optional<tensor::View> masked_view(cpython::Types& types, Tensors& tensors,
                                        cpython::Object object, const cpython::Type& type) {
  if (type.name == "Tensor" || type.name == "Parameter" ||
      !cpython::has_base(types, type.address, "torch", "MaskedTensor")) {
    return std::nullopt;
  }
  const auto part = [&](std::string_view name) -> std::optional<tensor::View> {
    const cpython::Object found = types.own_attribute(object, name);
    if (!found || !Tensors::is_tensor(types.of(found))) return std::nullopt;
    return tensors.read(found, types.of(found));
  };
  auto data = part("_masked_data");
  auto mask = part("_masked_mask");
  if (!data || !mask || mask->shape != data->shape || mask->dtype.name != "bool")
    return std::nullopt;
  const tensor::View wrapper = tensors.read(object, type);
  data->kind = wrapper.kind;
  data->requires_grad = wrapper.requires_grad;
  data->grad_fn = wrapper.grad_fn;
  data->node = wrapper.node;
  data->grad = wrapper.grad;
  if (data->has_values()) data->why_no_values = mask->why_no_values;
  mask->negative = true;  // torch marks the elements that do have a value.
  data->mask = std::make_shared<tensor::View>(std::move(*mask));
  return data;
}

}  // namespace pyext::torch
