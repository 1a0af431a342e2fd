#include "packs/pandas/properties.h"

#include "inspect/tensor/reader.h"
#include "inspect/values/path.h"
#include "support/text.h"

namespace pyext::pandas {
namespace {

// Whether it holds an ndarray of numbers, and not a dtype such as "int64[pyarrow]".
bool is_plain(const tensor::View& view) {
  return has_numbers(view) && !view.mask && !view.big_endian && !view.dtype.name.ends_with(']');
}

}  // namespace

std::optional<tensor::Property> ColumnProperties::read(const tensor::View& view,
                                                       std::string_view name,
                                                       std::string_view argument) const {
  if (name == "size") return tensor::Property::number(element_count(view));
  if (name == "dtype" && is_plain(view))
    return tensor::Property{view.dtype.name, "dtype('" + view.dtype.name + "')"};
  if (name != "shape" && name != "ndim") return std::nullopt;
  return Properties::read(view, name, argument);
}

std::optional<tensor::View> ColumnProperties::array_attribute(const tensor::View& view,
                                                              std::string_view name) const {
  if (name != "values" || !is_plain(view))
    throw NeedsCode("that takes code of pandas, and pyext runs none in the target. Use py-eval");
  tensor::View values = view;
  values.kind = "ndarray";
  values.properties = &properties_of_numbers(Labels::kNone);
  return values;
}

// pandas takes a slice of whole numbers as positions, and a single one as a label.
tensor::View ColumnProperties::subscript(const tensor::View& view, std::string_view text) const {
  const bool is_slice =
      contains(text, ":") && text.find_first_not_of("0123456789-: ") == std::string_view::npos;
  const bool is_position =
      labels_ == Labels::kPositions && view.has_exact_layout && parse_unsigned(text);
  if (labels_ != Labels::kNone && !is_slice && !is_position)
    throw Error("pyext does not look up the labels of rows. Give a position, as in .iloc[0]");
  return by_position(view, text);
}

tensor::View ColumnProperties::by_position(const tensor::View& view, std::string_view text) const {
  tensor::View part = tensor::slice(view, text);
  part.has_exact_layout = false;  // Its rows keep their labels, which no longer count from 0.
  return part;
}

const tensor::Properties& properties_of_numbers(Labels labels) {
  static const std::array kEach{ColumnProperties(Labels::kNone),
                                ColumnProperties(Labels::kPositions),
                                ColumnProperties(Labels::kOthers)};
  return kEach.at(static_cast<size_t>(labels));
}

}  // namespace pyext::pandas
