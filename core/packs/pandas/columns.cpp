#include "packs/pandas/columns.h"

#include <fmt/ranges.h>

#include "inspect/cpython/objects.h"
#include "inspect/tensor/format.h"
#include "inspect/tensor/reader.h"
#include "packs/pandas/scalars.h"
#include "packs/pyarrow/column.h"
#include "support/text.h"

namespace pyext::pandas {
namespace {

using cpython::Object;
using tensor::View;

constexpr size_t kLongestLabel = 1000;

View unreadable_column(std::string dtype) {
  return {.dtype = {std::move(dtype)},
          .device = "",
          .has_shape = false,
          .why_no_values = std::string(tensor::kOpaqueType)};
}

void require_one_dimension(const View& view, Object source) {
  if (view.shape.size() != 1) throw ReadError(source, "not one-dimensional");
}

// In two's complement, so that a sum can wrap.
struct LabelRange {
  uint64_t start = 0;
  uint64_t step = 1;
  uint64_t length = 0;

  bool counts_from_0() const { return start == 0 && step == 1; }
};

LabelRange read_range(Internals& internals, Object index) {
  const cpython::Python& python = internals.types().python();
  const auto [start, stop, step, length] =
      cpython::read_body<std::array<Object, 4>>(python, internals.attribute(index, "_range"));
  const auto number = [&](Object integer) {
    return static_cast<uint64_t>(internals.integer(integer));
  };
  return {number(start), number(step), number(length)};
}

}  // namespace

void Columns::set_properties(View& view, Labels labels, tensor::ElementText text) {
  view.properties =
      text ? &properties_.emplace_back(labels, std::move(text)) : &properties_of_numbers(labels);
}

View Columns::computed(uint64_t size, std::string dtype, tensor::ElementText text) {
  View view{.device = "", .shape = {static_cast<int64_t>(size)}, .strides = {1}};
  tensor::check_shape(view.shape, Address());
  view.why_no_values = "its dtype is " + dtype;
  view.dtype.name = std::move(dtype);
  set_properties(view, Labels::kNone, std::move(text));
  return view;
}

View Columns::without_labels(View data, std::string kind) {
  data.kind = std::move(kind);
  set_properties(data, Labels::kNone, tensor::properties_of(data).element_text());
  return data;
}

View Columns::as_series(View data, Object rows, std::string_view name) {
  const auto size = static_cast<int64_t>(size_of(rows));
  if (!data.has_shape) data.shape = {size};
  if (data.shape != std::vector{size}) throw ReadError(rows, "labels that do not fit their data");
  data.has_shape = true;
  data.kind = name.empty() ? "Series" : fmt::format("Series {}", name);
  const bool counts_from_0 = internals_.class_of(rows) == Class::kRangeIndex &&
                             read_range(internals_, rows).counts_from_0();
  set_properties(data, counts_from_0 ? Labels::kPositions : Labels::kOthers,
                 tensor::properties_of(data).element_text());
  return data;
}

uint64_t Columns::size_of(Object index) {
  const View view = read(index);
  if (view.has_shape) return view.count();
  // An Index of periods keeps them as numbers.
  return ndarray(internals_.field(internals_.attribute(index, "_data"), "numpy.ndarray")).count();
}

std::string Columns::label(const View& index, uint64_t position) {
  if (!tensor::shows_elements(index)) return "?";
  if (index.dtype.name == "object" && index.dtype.size > 0) {
    const cpython::Python& python = values_.types().python();
    const auto object = python.memory.read<Object>(tensor::element_address(index, position));
    if (values_.types().of(object).derives_from("str"))
      return cpython::repr(values_.types(), {}, object, kLongestLabel);
  }
  return tensor::element_at(values_.memory(), index, position);
}

View Columns::read(Object object) {
  // An Index holds an array, whose categories are an Index, and so on.
  constexpr int kDeepest = 8;
  if (depth_ >= kDeepest) throw ReadError(object, "an array that holds itself");
  ++depth_;
  try {
    View view = read_by_class(object);
    --depth_;
    return view;
  } catch (...) {
    --depth_;
    throw;
  }
}

View Columns::read_by_class(Object object) {
  switch (internals_.class_of(object)) {
    case Class::kRangeIndex:
      return range_index(object);
    case Class::kMultiIndex:
      return multi_index(object);
    case Class::kIndex:
      return read(internals_.attribute(object, "_data"));
    case Class::kMaskedArray:
      return masked_array(object);
    case Class::kCategorical:
      return categorical(object);
    case Class::kWrappedArray:
      return wrapped_array(object);
    case Class::kArrowArray:
      return arrow_array(object);
    case Class::kIntervalArray:
      return interval_array(object);
    case Class::kOtherArray:
      return unreadable_column(printable(values_.types().of(object).name));
    default:
      return ndarray(object);
  }
}

View Columns::ndarray(Object object) {
  const bool is_ndarray = object && values_.types().of(object).derives_from("numpy.ndarray");
  auto view = is_ndarray ? values_.view_of(object) : std::nullopt;
  if (!view) throw ReadError(object, "not an array");
  return std::move(*view);
}

View Columns::range_index(Object index) {
  const LabelRange range = read_range(internals_, index);
  return computed(range.length, "int64", [range](Address at) {
    return std::to_string(static_cast<int64_t>(range.start + (at.value() * range.step)));
  });
}

std::string Columns::coded_label(const View& codes, Address code, const View& labels) {
  if (!codes.dtype.is_integer()) throw ReadError(code, "not the code of a label");
  const long double position = tensor::integer_value(
      codes.dtype, values_.memory().read_array<std::byte>(code, codes.dtype.size));
  if (position < 0) return "nan";
  if (labels.has_shape && position >= static_cast<long double>(labels.count()))
    throw ReadError(code, "the code of no label");
  return label(labels, static_cast<uint64_t>(position));
}

View Columns::multi_index(Object index) {
  constexpr size_t kMostLevels = 64;
  const auto views_in = [&](std::string_view name) {
    std::vector<View> views;
    for (const Object each : cpython::sequence_items(
             values_.types().python(), internals_.attribute(index, name), kMostLevels)) {
      views.push_back(read(each));
    }
    return views;
  };
  const std::vector<View> levels = views_in("_levels");
  const std::vector<View> codes = views_in("_codes");
  if (codes.empty() || codes.size() != levels.size()) throw ReadError(index, "a damaged index");
  for (const View& each : codes) {
    if (each.shape != codes[0].shape) throw ReadError(index, "a damaged index");
  }
  return computed(codes[0].count(), "object", [this, levels, codes](Address at) {
    std::vector<std::string> parts;
    parts.reserve(levels.size());
    for (size_t i = 0; i < levels.size(); ++i)
      parts.push_back(coded_label(codes[i], element_address(codes[i], at.value()), levels[i]));
    return fmt::format("({}{})", fmt::join(parts, ", "), parts.size() == 1 ? "," : "");
  });
}

View Columns::masked_array(Object array) {
  View data = ndarray(internals_.attribute(array, "_data"));
  View mask = ndarray(internals_.attribute(array, "_mask"));
  if (!tensor::has_numbers(data) || mask.shape != data.shape || mask.dtype.name != "bool")
    throw ReadError(array, "a mask that does not fit its data");
  // pandas spells these "boolean", "UInt8" and "Float64".
  std::string& name = data.dtype.name;
  const size_t capitals = name.starts_with('u') ? 2 : 1;
  for (size_t i = 0; name != "bool" && i < capitals; ++i)
    name[i] = static_cast<char>(std::toupper(name[i]));
  if (name == "bool") name = "boolean";
  data.mask = std::make_shared<View>(std::move(mask));
  return data;
}

View Columns::categorical(Object array) {
  const View codes = ndarray(internals_.field(array, "numpy.ndarray"));
  require_one_dimension(codes, array);
  const Object dtype = internals_.field(
      array, [&](Object each) { return values_.types().of(each).name == "CategoricalDtype"; });
  const View labels = read(internals_.attribute(dtype, "_categories"));
  return computed(codes.count(), "category", [this, codes, labels](Address at) {
    return coded_label(codes, element_address(codes, at.value()), labels);
  });
}

View Columns::interval_array(Object array) {
  const View left = read(internals_.attribute(array, "_left"));
  const View right = read(internals_.attribute(array, "_right"));
  if (!left.has_shape || left.shape != right.shape) throw ReadError(array, "damaged intervals");
  const std::string closed = printable(
      cpython::read_str(values_.types().python(),
                        internals_.attribute(internals_.attribute(array, "_dtype"), "_closed")));
  const char open = closed == "left" || closed == "both" ? '[' : '(';
  const char close = closed == "right" || closed == "both" ? ']' : ')';
  return computed(left.count(), fmt::format("interval[{}, {}]", left.dtype.name, closed),
                  [=, this](Address at) {
                    return fmt::format("{}{}, {}{}", open, label(left, at.value()),
                                       label(right, at.value()), close);
                  });
}

std::string Columns::string_dtype_name(Object dtype) {
  const Object missing = values_.types().own_attribute(dtype, "_na_value");
  return missing && values_.types().of(missing).derives_from("float") ? "str" : "string";
}

View Columns::wrapped_array(Object array) {
  cpython::Types& types = values_.types();
  View view = ndarray(internals_.field(array, "numpy.ndarray"));
  const auto dtype_named = [&](std::string_view name) {
    return internals_.field(array, [&](Object each) { return types.of(each).name == name; });
  };
  if (const Object strings = dtype_named("StringDtype"))
    view.dtype.name = string_dtype_name(strings);
  const Object zoned = dtype_named("DatetimeTZDtype");
  const tensor::ElementText in_utc = tensor::properties_of(view).element_text();
  if (!zoned || !in_utc) return view;
  view.dtype.name.insert(view.dtype.name.size() - 1,
                         ", " + zone_name(types, internals_.attribute(zoned, "_tz")));
  set_properties(view, Labels::kNone, [this, in_utc](Address at) {
    std::string text = in_utc(at);
    const bool is_missing = values_.memory().read<int64_t>(at) == INT64_MIN;
    return is_missing ? text : text.insert(text.size() - 1, "Z");
  });
  return view;
}

View Columns::arrow_array(Object array) {
  cpython::Types& types = values_.types();
  const Object renamed = types.own_attribute(array, "_pa_array");  // in pandas 2.1
  const Object chunked = renamed ? renamed : internals_.attribute(array, "_data");
  const auto column = std::make_shared<pyarrow::Column>(
      values_.memory(), pyarrow::native_object(types.python(), chunked));
  if (column->type_name().empty()) {
    View view = computed(column->size(), "ArrowDtype", {});
    view.why_no_values = tensor::kOpaqueType;
    return view;
  }
  const Object dtype = internals_.attribute(array, "_dtype");
  const std::string name = types.of(dtype).name == "StringDtype"
                               ? string_dtype_name(dtype)
                               : column->type_name() + "[pyarrow]";
  if (auto numbers = column->as_numbers()) {
    numbers->dtype.name = name;
    return std::move(*numbers);
  }
  View view = computed(column->size(), name, [column, name](Address at) {
    return column->text(at.value()).value_or(name == "str" ? "nan" : "<NA>");
  });
  if (name.ends_with(']')) view.why_no_values = column->why_no_numbers();
  return view;
}

}  // namespace pyext::pandas
