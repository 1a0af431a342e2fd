#include "inspect/tensor/properties.h"

#include <fmt/ranges.h>

#include "support/text.h"

namespace pyext::tensor {

Property Property::number(int64_t number) {
  return {number, std::to_string(number)};
}

Property Property::truth(bool truth) {
  return {int64_t{truth}, truth ? "True" : "False"};
}

Property Property::tuple(std::vector<int64_t> items, std::string type) {
  std::string text =
      type.empty() ? fmt::format("({}{})", fmt::join(items, ", "), items.size() == 1 ? "," : "")
                   : fmt::format("{}({})", type, index_text(items));
  return {std::move(items), std::move(text), std::move(type)};
}

Property Property::str(const std::string& text) {
  return {text, "'" + text + "'"};
}

Property Property::operator[](std::string_view subscript) const {
  const auto* items = std::get_if<std::vector<int64_t>>(&value);
  if (!items) throw Error("{} has no items.", text);
  const auto size = std::ssize(*items);
  if (const auto index = parse_signed(trim(subscript))) {
    if (*index < -size || *index >= size)
      throw Error("index {} is out of range for {}.", *index, text);
    return number((*items)[static_cast<size_t>(*index < 0 ? *index + size : *index)]);
  }
  if (!contains(subscript, ":") || contains(subscript, ","))
    throw Error("\"{}\" is no index. Use a whole number or a slice.", subscript);
  // As an array of bytes at address 0, the slice's addresses are the positions of its items.
  const View positions = slice({.shape = {size}, .strides = {1}}, subscript);
  std::vector<int64_t> chosen;
  chosen.reserve(positions.count());
  for (uint64_t i = 0; i < positions.count(); ++i)
    chosen.push_back(
        items->at(positions.data.value() + (i * static_cast<uint64_t>(positions.strides[0]))));
  return tuple(std::move(chosen), tuple_type);
}

const View& with_shape(const View& view) {
  if (!view.has_shape)
    throw Error("pyext cannot read the shape of this {}, as {}.", view.kind, view.why_no_values);
  return view;
}

const View& with_exact_layout(const View& view) {
  if (with_shape(view).has_exact_layout) return view;
  throw Error("pyext cannot tell the address or the strides of this {}, as {}. Use py-eval.",
              view.kind,
              view.has_values() ? "libraries differ on such a slice" : view.why_no_values);
}

int64_t element_size(const View& view) {
  if (view.dtype.size == 0) throw Error("{}. Use py-eval.", kOpaqueType);
  return static_cast<int64_t>(view.dtype.size);
}

int64_t element_count(const View& view) {
  return static_cast<int64_t>(with_shape(view).count());
}

std::optional<Property> Properties::read(const View& view, std::string_view name,
                                         std::string_view argument) const {
  if (!argument.empty()) return std::nullopt;
  if (name == "shape") return Property::tuple(with_shape(view).shape);
  if (name == "ndim") return Property::number(std::ssize(with_shape(view).shape));
  if (name == "itemsize") return Property::number(element_size(view));
  if (name == "nbytes") return Property::number(element_count(view) * element_size(view));
  if (name == "numel()") return Property::number(element_count(view));
  if (name == "dtype") return Property{view.dtype.name, view.dtype.name};
  if (name == "device") {
    const std::string device = view.device.empty() ? "cpu" : view.device;
    return Property{device, device};
  }
  if (name == "data_ptr()")
    return Property::number(static_cast<int64_t>(with_exact_layout(view).data.value()));
  // Other libraries count strides in elements.
  if (name == "strides" && view.kind == "memoryview")
    return Property::tuple(with_exact_layout(view).strides);
  return std::nullopt;
}

const Properties& properties_of(const View& view) {
  static const Properties kPlain;
  return view.properties ? *view.properties : kPlain;
}

std::optional<Property> read_property(const View& view, std::string_view name,
                                      std::string_view argument) {
  return properties_of(view).read(view, name, argument);
}

}  // namespace pyext::tensor
