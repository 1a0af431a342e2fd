#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "inspect/cpython/types.h"

namespace pyext::pandas {

// The classes that pyext tells apart. Those from kMaskedArray on are extension arrays.
enum class Class : uint8_t {
  kOther,
  kFrame,
  kSeries,
  kRangeIndex,
  kMultiIndex,
  kIndex,
  kMaskedArray,
  kCategorical,
  kWrappedArray,  // strings or times in an ndarray
  kArrowArray,
  kIntervalArray,
  kOtherArray,
};

// Some columns of one dtype.
struct Block {
  cpython::Object values;
  cpython::Object placement;  // a slice or an ndarray: the position of each in the frame
};

// What a frame or a series keeps in its block manager.
struct Storage {
  std::vector<cpython::Object> axes;  // of a frame, the columns and then the rows
  cpython::Object blocks;             // a tuple
};

// Finds its way through pandas' private objects. All methods throw ReadError.
class Internals {
 public:
  explicit Internals(cpython::Types& types) : types_(types) {}

  cpython::Types& types() const { return types_; }
  Class class_of(cpython::Object object);
  bool is_array(cpython::Object object);

  // Nothing while the object is being made.
  std::optional<Storage> storage_of(cpython::Object owner);
  Block read_block(cpython::Object block);

  // Of an int that must fit.
  int64_t integer(cpython::Object object);
  // An attribute that must be there.
  cpython::Object attribute(cpython::Object object, std::string_view name);
  // The first field of an object of a Cython class that `fits`; null if there is none. Such a class
  // declares no offsets, and they change between releases.
  cpython::Object field(cpython::Object object, const std::function<bool(cpython::Object)>& fits);
  cpython::Object field(cpython::Object object, std::string_view native_type);

 private:
  cpython::Types& types_;
  std::unordered_map<Address, Class> classes_;
};

}  // namespace pyext::pandas
