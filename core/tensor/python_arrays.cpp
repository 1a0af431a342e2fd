#include "tensor/python_arrays.h"

#include <array>

#include "tensor/dlpack.h"

namespace pyext::tensor {
namespace {

using cpython::Object;
using cpython::Python;

// What follows the object header in NumPy's PyArrayObject and PyArray_Descr. This much of both is
// the same in NumPy 1 and 2.
struct NumpyArray {
  Address data;
  int32_t rank;
  Address shape;
  Address strides;
  Object base;
  Object descriptor;
};
struct NumpyDescriptor {
  Object scalar_type;
  char kind;
  char code;
  char byte_order;
};

template <class T>
T body_of(const Python& python, Object object) {
  return python.memory.read<T>(object + python.layout.object.header_size);
}

std::string_view last_part(std::string_view dotted) {
  return dotted.substr(dotted.rfind('.') + 1);
}

void read_dimensions(Memory& memory, View& view, int32_t rank, Address shape, Address strides) {
  const auto count = static_cast<size_t>(rank);
  if (count > kMaxRank) throw ReadError(shape, "an impossible number of dimensions");
  view.shape = memory.read_array<int64_t>(shape, count);
  check_shape(view.shape, shape);
  view.strides = memory.read_array<int64_t>(strides, count);
  if (view.dtype.size == 0) view.why_no_values = kOpaqueType;
}

View from_numpy(const Python& python, Object object, const cpython::Type& type) {
  const auto array = body_of<NumpyArray>(python, object);
  const auto descriptor = body_of<NumpyDescriptor>(python, array.descriptor);
  const std::string scalar =
      python.memory.read_string(python.read(descriptor.scalar_type, python.layout.type.name), 64);
  // Types from other packages, such as ml_dtypes.bfloat16, reuse NumPy's codes.
  const auto by_code =
      scalar.starts_with("numpy.") ? DType::from_code(descriptor.code) : std::nullopt;
  View view{std::string(last_part(type.name)), by_code.value_or(DType::named(last_part(scalar))),
            ""};
  view.data = array.data;
  view.big_endian = descriptor.byte_order == '>';
  read_dimensions(python.memory, view, array.rank, array.shape, array.strides);
  return view;
}

View from_memoryview(const Python& python, Object object) {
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

// A consumer renames the capsule, after which the tensor is no longer the capsule's to show.
std::optional<View> from_capsule(const Python& python, Object object) {
  const auto [pointer, name] = body_of<std::array<Address, 2>>(python, object);
  const std::string text = name ? python.memory.read_string(name, 32) : "";
  if (text != "dltensor" && text != "dltensor_versioned") return std::nullopt;
  const Address tensor = pointer + (text == "dltensor" ? 0 : kVersionedTensorOffset);
  return from_dlpack(python.memory, python.memory.read<DLTensor>(tensor));
}

}  // namespace

std::optional<View> from_python(const Python& python, Object object, const cpython::Type& type) {
  if (type.derives_from("numpy.ndarray")) return from_numpy(python, object, type);
  if (type.derives_from("memoryview")) return from_memoryview(python, object);
  if (type.derives_from("PyCapsule")) return from_capsule(python, object);
  if (!type.derives_from("tvm_ffi.core.Tensor")) return std::nullopt;
  const Address tensor = body_of<Address>(python, object) + kTvmTensorOffset;
  return from_dlpack(python.memory, python.memory.read<DLTensor>(tensor), "tvm.Tensor");
}

std::optional<std::string> numpy_scalar_text(const Python& python, Object object,
                                             const cpython::Type& type) {
  if (!type.derives_from("numpy.generic")) return std::nullopt;
  std::string_view name = last_part(type.name);
  if (name == "bool_") name = "bool";
  const DType dtype = DType::named(name);
  if (dtype.size == 0) return std::nullopt;
  const auto value =
      python.memory.read_array<std::byte>(object + python.layout.object.header_size, dtype.size);
  return fmt::format("np.{}({})", name, element_text(dtype, value));
}

}  // namespace pyext::tensor
