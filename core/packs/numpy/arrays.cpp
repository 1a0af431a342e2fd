#include "packs/numpy/arrays.h"

#include "inspect/cpython/classes.h"
#include "inspect/cpython/objects.h"
#include "inspect/tensor/format.h"
#include "inspect/tensor/memoryview.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::numpy {
namespace {

using cpython::Object;
using tensor::View;

// Strings and times: they hold no NaN, and NumPy's repr of them is more telling than a summary.
bool is_text_or_time(const Descriptor& type) {
  return type.is_numpys && contains("SUTMm", std::string_view(&type.kind, 1));
}

constexpr uint64_t kMostInRepr = 1000;    // elements; NumPy leaves some out above that
constexpr size_t kLongestRepr = 100'000;  // bytes

void add_nested(Memory& memory, const View& view, size_t dimension, uint64_t& position,
                std::string& text) {
  if (dimension == view.shape.size()) {
    text += tensor::element_at(memory, view, position++);
    return;
  }
  text += '[';
  for (int64_t i = 0; i < view.shape[dimension] && text.size() <= kLongestRepr; ++i) {
    if (i > 0) text += ", ";
    add_nested(memory, view, dimension + 1, position, text);
  }
  text += ']';
}

}  // namespace

const Texts& Arrays::texts() {
  return texts_ ? *texts_ : texts_.emplace(values_);
}

View Arrays::read(Object object, const cpython::Type& type) {
  cpython::Types& types = values_.types();
  const bool is_masked_array =
      !type.is_native() && cpython::has_base(types, type.address, "numpy", "MaskedArray");
  View view = read_data(object, type, is_masked_array);
  find_owner(object, view);
  if (const Object mask = is_masked_array ? types.own_attribute(object, "_mask") : Object())
    add_mask(mask, view);
  return view;
}

View Arrays::read_data(Object object, const cpython::Type& type, bool is_masked_array) {
  const cpython::Python& python = values_.types().python();
  const auto array = cpython::read_body<NumpyArray>(python, object);
  const Descriptor descriptor = read_descriptor(python, array.descriptor);
  View view{type.name.substr(type.name.rfind('.') + 1), descriptor.number_type(), ""};
  view.data = array.data;
  view.properties = &properties_of_numbers(is_masked_array);
  view.starts_within_storage =
      array.base &&
      python.memory.try_read<Address>(array.base + python.layout.object.header_size) != array.data;
  view.big_endian = view.dtype.size > 0 && descriptor.byte_order == '>';
  read_dimensions(python.memory, view, array.rank, array.shape, array.strides);
  if (view.dtype.size == 0) describe_others(descriptor, is_masked_array, view);
  return view;
}

void Arrays::describe_others(const Descriptor& descriptor, bool is_masked_array, View& view) {
  if (!texts().can_write(descriptor)) return;
  std::vector<int64_t> in_bytes = view.shape;
  in_bytes.push_back(static_cast<int64_t>(descriptor.size));
  tensor::check_shape(in_bytes, descriptor.address);
  // The spelling of a structure is too long for a summary.
  view.dtype.name = descriptor.names ? "structured" : dtype_str(values_, descriptor);
  view.dtype.size = descriptor.size;
  if (is_text_or_time(descriptor) && descriptor.size > 0) {
    view.why_no_values.clear();
  } else {
    view.why_no_values = fmt::format("its dtype is {}", view.dtype.name);
  }
  const std::pair key(Address(descriptor.address), is_masked_array);
  if (!properties_.contains(key)) {
    properties_.try_emplace(
        key, is_masked_array, dtype_repr(values_, descriptor),
        [this, descriptor](Address at) { return texts().element(descriptor, at); });
  }
  view.properties = &properties_.at(key);
}

// The mask is an array, or one boolean for all elements.
void Arrays::add_mask(Object mask, View& view) {
  const cpython::Python& python = values_.types().python();
  const cpython::Type& type = values_.types().of(mask);
  View booleans{"ndarray", tensor::DType::named("bool"), ""};
  if (type.derives_from(kArrayType)) {
    booleans = read_data(mask, type, false);
  } else if (type.name == "numpy.bool" || type.name == "numpy.bool_") {
    if (cpython::read_body<uint8_t>(python, mask) == 0) return;
    booleans.data = mask + python.layout.object.header_size;
    booleans.shape = view.shape;
    booleans.strides.resize(view.shape.size());
  }
  if (booleans.data && booleans.shape == view.shape && booleans.dtype.name == "bool") {
    view.mask = std::make_shared<View>(std::move(booleans));
  } else {
    view.why_no_values = "its mask is not one boolean for each element";
    view.properties = &properties_of_numbers(true);
  }
}

// An array with no base owns its memory. NumPy mostly makes that array the base of each view.
void Arrays::find_owner(Object object, View& view) {
  constexpr int kMostBases = 8;
  const cpython::Python& python = values_.types().python();
  for (int i = 0; i < kMostBases; ++i) {
    const Object base = cpython::read_body<NumpyArray>(python, object).base;
    if (!base) {
      view.owner = {kArrayType, object};
      view.owner_marks = {object + python.layout.object.header_size};  // its pointer to the data
      return;
    }
    try {
      if (!values_.types().of(base).derives_from(kArrayType)) return;
    } catch (const ReadError& error) {
      log::failure("read the base of an array", error);
      return;
    }
    object = base;
  }
}

std::optional<std::string> Arrays::repr(Object object, const cpython::Type& type) {
  if (type.name == kArrayType) return array_repr(object, type);
  if (type.derives_from("numpy.dtype"))
    return dtype_repr(values_, read_descriptor(values_.types().python(), object));
  return Texts::is_scalar(type) ? texts().scalar(object, type) : std::nullopt;
}

// On one line, and so without the spaces that align the columns.
std::optional<std::string> Arrays::array_repr(Object object, const cpython::Type& type) {
  const cpython::Python& python = values_.types().python();
  const Descriptor descriptor =
      read_descriptor(python, cpython::read_body<NumpyArray>(python, object).descriptor);
  if (!is_text_or_time(descriptor)) return std::nullopt;
  const View view = read_data(object, type, false);
  if (view.count() > kMostInRepr) return std::nullopt;
  std::string text = "array(";
  if (uint64_t position = 0; view.count() > 0) {
    add_nested(python.memory, view, 0, position, text);
  } else {
    text += view.shape.size() == 1 ? "[]" : "[], shape=" + tensor::Property::tuple(view.shape).text;
  }
  if (text.size() > kLongestRepr) return std::nullopt;
  const bool has_no_unit = (descriptor.kind == 'M' || descriptor.kind == 'm') &&
                           descriptor.unit.base == TimeUnit::kGeneric;
  return fmt::format("{0}, dtype={1}{2}{1})", text,
                     descriptor.kind == 'T' || has_no_unit ? "" : "'", view.dtype.name);
}

}  // namespace pyext::numpy
