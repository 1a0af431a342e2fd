#pragma once

#include <map>
#include <optional>
#include <string>

#include "inspect/values/values.h"
#include "packs/numpy/properties.h"
#include "packs/numpy/texts.h"

namespace pyext::numpy {

// The name of the type, and that of an array's ArrayHandle.
inline constexpr std::string_view kArrayType = "numpy.ndarray";

// What follows the object header in a PyArrayObject. This much is the same in NumPy 1 and 2.
struct NumpyArray {
  Address data;
  int32_t rank;
  Address shape;
  Address strides;
  cpython::Object base;
  cpython::Object descriptor;
  int32_t flags;
};

// Reads NumPy's objects, for one stop. All methods throw ReadError for one that is damaged.
class Arrays {
 public:
  explicit Arrays(Values& values) : values_(values) {}

  // Of an ndarray, with its mask if it is one of numpy.ma.
  tensor::View read(cpython::Object object, const cpython::Type& type);
  // The repr of a scalar, a dtype, or a small array of strings or times.
  std::optional<std::string> repr(cpython::Object object, const cpython::Type& type);

 private:
  tensor::View read_data(cpython::Object object, const cpython::Type& type, bool is_masked_array);
  void describe_others(const Descriptor& descriptor, bool is_masked_array, tensor::View& view);
  void add_mask(cpython::Object mask, tensor::View& view);
  void find_owner(cpython::Object object, tensor::View& view);
  std::optional<std::string> array_repr(cpython::Object object, const cpython::Type& type);
  const Texts& texts();

  Values& values_;
  std::optional<Texts> texts_;
  // By the descriptor, and whether they are for a masked array.
  std::map<std::pair<Address, bool>, ArrayProperties> properties_;
};

}  // namespace pyext::numpy
