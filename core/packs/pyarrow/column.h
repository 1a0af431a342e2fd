#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inspect/cpython/python.h"
#include "inspect/tensor/view.h"
#include "platform/runtime/libstdcxx.h"

namespace pyext::pyarrow {

// The C++ object behind a pyarrow.ChunkedArray or a pyarrow.Table. Throws ReadError.
Address native_object(const cpython::Python& python, cpython::Object object);
// The objects of a vector of at most `limit` shared pointers. Throws ReadError.
std::vector<Address> objects_in(Memory& memory, const libstdcxx::StdVector& vector, size_t limit);

// An arrow::ChunkedArray: a column of a table, or of pandas 3's strings. RTTI confirms the types of
// its parts. All methods throw ReadError.
class Column {
 public:
  Column(Memory& memory, Address chunked_array);

  uint64_t size() const { return size_; }
  // As Arrow spells it; empty for a type whose elements pyext cannot read.
  const std::string& type_name() const { return type_name_; }

  // Nothing if the element is missing.
  std::optional<std::string> text(uint64_t position) const;
  // Nothing unless the elements are numbers, in one piece, and none is missing.
  std::optional<tensor::View> as_numbers() const;
  // Why there are none, as View::why_no_values takes it.
  std::string why_no_numbers() const;

 private:
  struct Chunk {
    uint64_t end = 0;  // the position in the column after its last element
    uint64_t size = 0;
    uint64_t offset = 0;  // of its first element in the buffers
    bool may_miss = false;
    std::vector<Address> buffers;  // a bit for each element that is there, then the data
  };

  bool bit(Address bits, uint64_t index) const;
  std::string string_at(const Chunk& chunk, uint64_t index) const;

  Memory& memory_;
  uint64_t size_ = 0;
  std::string type_name_;
  tensor::DType number_;  // opaque for strings
  std::vector<Chunk> chunks_;
};

}  // namespace pyext::pyarrow
