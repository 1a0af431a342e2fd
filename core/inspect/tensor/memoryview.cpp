#include "inspect/tensor/memoryview.h"

#include <algorithm>

namespace pyext::tensor {

void read_dimensions(Memory& memory, View& view, int32_t rank, Address shape, Address strides) {
  const auto count = static_cast<size_t>(rank);
  if (count > kMaxRank) throw ReadError(shape, "an impossible number of dimensions");
  view.shape = memory.read_array<int64_t>(shape, count);
  check_shape(view.shape, shape);
  view.strides = memory.read_array<int64_t>(strides, count);
  if (view.dtype.size == 0) view.why_no_values = kOpaqueType;
}

View from_memoryview(const cpython::Python& python, cpython::Object object) {
  const auto& layout = python.layout.memoryview;
  View view{"memoryview", {}, ""};
  if (static_cast<uint64_t>(python.read(object, layout.flags)) & layout.released) {
    view.has_shape = false;
    view.why_no_values = "it has been released";
    return view;
  }
  const Address format_text = python.read(object, layout.format);
  const std::string format = format_text ? python.memory.read_string(format_text, 32) : "B";
  view.big_endian = format.starts_with('>') || format.starts_with('!');
  std::string_view code = format;
  code.remove_prefix(std::min(code.find_first_not_of("@=<>!"), code.size()));
  if (code == "Zf" || code == "Zd") code = code == "Zf" ? "F" : "D";
  // With a prefix, "l" has its standard size.
  const auto size = static_cast<size_t>(python.read(object, layout.item_size));
  if (size == 4 && (code == "l" || code == "L")) code = code == "l" ? "i" : "I";
  const auto dtype = code.size() == 1 ? DType::from_code(code[0]) : std::nullopt;
  view.dtype = dtype && dtype->size == size ? *dtype : DType{"'" + format + "'"};
  view.data = python.read(object, layout.data);
  read_dimensions(python.memory, view, python.read(object, layout.rank),
                  python.read(object, layout.shape), python.read(object, layout.strides));
  if (python.read(object, layout.suboffsets)) view.why_no_values = "it is an array of pointers";
  return view;
}

}  // namespace pyext::tensor
