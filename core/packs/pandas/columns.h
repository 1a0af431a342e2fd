#pragma once

#include <deque>
#include <string>

#include "inspect/values/values.h"
#include "packs/pandas/internals.h"
#include "packs/pandas/properties.h"

namespace pyext::pandas {

// Reads pandas' one-dimensional data as views, for one stop. All methods throw ReadError.
class Columns {
 public:
  Columns(Values& values, Internals& internals) : values_(values), internals_(internals) {}

  // Of an ndarray, an extension array or an Index. One whose elements pyext cannot read may have no
  // shape.
  tensor::View read(cpython::Object object);
  // The same as a Series, given the Index of its rows and the text of its name.
  tensor::View as_series(tensor::View data, cpython::Object rows, std::string_view name);
  // The same for an object that has no labels.
  tensor::View without_labels(tensor::View data, std::string kind);

  uint64_t size_of(cpython::Object index);
  // The text of an element of an Index. A string of NumPy's is written as a plain one.
  std::string label(const tensor::View& index, uint64_t position);

 private:
  tensor::View read_by_class(cpython::Object object);
  tensor::View ndarray(cpython::Object object);
  tensor::View range_index(cpython::Object index);
  tensor::View multi_index(cpython::Object index);
  tensor::View masked_array(cpython::Object array);
  tensor::View categorical(cpython::Object array);
  tensor::View interval_array(cpython::Object array);
  tensor::View wrapped_array(cpython::Object array);
  tensor::View arrow_array(cpython::Object array);

  std::string string_dtype_name(cpython::Object dtype);
  std::string coded_label(const tensor::View& codes, Address code, const tensor::View& labels);
  // A view whose addresses are only the positions of its elements.
  tensor::View computed(uint64_t size, std::string dtype, tensor::ElementText text);
  void set_properties(tensor::View& view, Labels labels, tensor::ElementText text);

  Values& values_;
  Internals& internals_;
  std::deque<ColumnProperties> properties_;
  int depth_ = 0;
};

}  // namespace pyext::pandas
