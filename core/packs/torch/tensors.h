#pragma once

#include <string>

#include "inspect/cpython/types.h"
#include "inspect/symbols/process.h"
#include "inspect/tensor/view.h"
#include "packs/torch/layout.h"
#include "platform/runtime/rtti.h"

namespace pyext::torch {

// The type of the ArrayHandle of a tensor.
inline constexpr std::string_view kTensorImpl = "c10::TensorImpl";
// And that of a tensor's owner.
inline constexpr std::string_view kStorageImpl = "c10::StorageImpl";

// Reads torch's tensors. Its layout is looked for when it is first needed.
class Tensors {
 public:
  // `types` is null in a program without Python.
  Tensors(Process& process, cpython::Types* types)
      : process_(process), types_(types), rtti_(process.memory()) {}

  Rtti& rtti() { return rtti_; }
  Memory& memory() { return process_.memory(); }
  // Throws an Error that says why there is none.
  const Layout& layout();
  bool has_layout();

  bool is_tensor(Address impl) { return rtti_.type_of(impl).is_a("c10::TensorImpl"); }

  // From the address of a TensorImpl. Without a layout, the view says so in place of its values.
  // Throws ReadError if that is not what is there.
  tensor::View read(Address address);

  static bool is_tensor(const cpython::Type& type) {
    return type.derives_from("torch._C.TensorBase") || type.derives_from("torch._C._TensorBase");
  }
  // From a torch.Tensor.
  tensor::View read(cpython::Object object, const cpython::Type& type);

  // A StorageImpl, as its bytes. Throws ReadError if it is freed, or is being freed.
  tensor::View read_bytes_of(Address address);

  Address impl_of(cpython::Object tensor);

  // The Python object of a tensor; null if it has none. torch keeps that for as long as the tensor.
  cpython::Object object_of(Address impl);

  // The size of a node or a tensor, by its class. Nothing if its destructor's code does not tell.
  std::optional<uint64_t> size_of(Address object);

  // The `ctx` of a Function that is written in Python; null for any other node.
  cpython::Object context_of(Address node);

  // As grad_fn.name() gives it.
  std::string node_name(Address node);

  // The node of a grad_fn object; null for any other object.
  Address node_behind(cpython::Object object);

  // "cuda:0".
  std::string device_name(uint8_t type, int8_t index);

 private:
  void read_shape(Remote<TensorImpl> impl, tensor::View& view);
  std::string why_no_values(Remote<TensorImpl> impl, const tensor::View& view);
  bool is_plain(Remote<TensorImpl> impl, const tensor::View& view);
  void read_storage(Remote<TensorImpl> impl, tensor::View& view);
  void read_autograd(Remote<TensorImpl> impl, tensor::View& view);

  Process& process_;
  cpython::Types* types_;
  Rtti rtti_;
  std::optional<Layout> layout_;
  std::string why_no_layout_;
  uint64_t function_offset_ = 0;  // where the last PyNode had its Python object
};

}  // namespace pyext::torch
