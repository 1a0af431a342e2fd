#pragma once

#include <string>
#include <vector>

#include "inspect/values/values.h"
#include "packs/numpy/time_units.h"

// NumPy's dtype objects. All functions throw ReadError if one is damaged.
namespace pyext::numpy {

struct Descriptor {
  cpython::Object address;
  std::string scalar;  // the name of its scalar type, such as "numpy.float32"
  char kind = 0;
  char code = 0;
  char byte_order = 0;
  bool is_numpys = true;  // false for one from another package, such as ml_dtypes.bfloat16
  bool is_aligned = false;
  uint64_t size = 0;
  uint64_t alignment = 1;
  TimeUnit unit;

  cpython::Object names;   // of a structure; else null
  cpython::Object fields;  // likewise
  cpython::Object base;    // of a subarray, whose elements it describes; else null
  cpython::Object shape;   // likewise

  // Opaque unless its elements are numbers that the rest of pyext computes with.
  tensor::DType number_type() const;
};
Descriptor read_descriptor(const cpython::Python& python, cpython::Object object);

struct StructureField {
  cpython::Object name;
  cpython::Object title;  // null if it has none
  Descriptor type;
  uint64_t offset = 0;
};
std::vector<StructureField> fields_of(const cpython::Python& python, const Descriptor& structure);

// What a StringDType has beyond other descriptors.
struct StringDescriptor {
  cpython::Object missing_value;  // null if it allows none
  bool coerces = true;
  Address arena;
  uint64_t arena_size = 0;
};
StringDescriptor read_string_descriptor(const cpython::Python& python, const Descriptor& type);

// "dtype('float32')".
std::string dtype_repr(Values& values, const Descriptor& type);
// As str() gives it: "float32", "<U3" or "datetime64[ns]".
std::string dtype_str(Values& values, const Descriptor& type);

}  // namespace pyext::numpy
