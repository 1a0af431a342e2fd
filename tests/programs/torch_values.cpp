// Holds one variable of each type that pyext prints, and crashes. It is built both as a library for
// Python to load, and as a program without Python.

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/dlpack.h>
#include <ATen/ops/arange.h>

#include <array>
#include <optional>
#include <vector>

#ifdef WITH_PYTHON
#include <pybind11/pytypes.h>
#endif

namespace {

int* volatile nowhere = nullptr;

// torch does not look at the device of a tensor that is only made.
at::Tensor pretend_cuda_tensor(void* data) {
  c10::Storage storage(c10::Storage::use_byte_size_t(), 8, c10::DataPtr(data, {c10::kCUDA, 1}));
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CUDA),
      caffe2::TypeMeta::Make<float>());
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous({2});
  return tensor;
}

}  // namespace

// NOLINTBEGIN(performance-unnecessary-copy-initialization,bugprone-unused-local-non-trivial-variable)
extern "C" void hold_values([[maybe_unused]] PyObject* object) {
  at::Tensor t = at::arange(6, at::kFloat).reshape({2, 3});
  const at::Tensor& reference = t;
  at::Tensor undefined;
  std::array<float, 2> numbers{1.5, 2.5};
  at::Tensor on_device = pretend_cuda_tensor(numbers.data());
  c10::TensorImpl* impl = t.unsafeGetTensorImpl();
  at::IntArrayRef sizes = t.sizes();
  c10::SymInt count = t.sym_numel();
  at::Scalar scalar = 2.5;
  at::Scalar whole = -7;
  at::ScalarType dtype = at::kBFloat16;
  at::Device device(at::kCUDA, 3);
  c10::DispatchKeySet keys = t.key_set();
  std::array<char, 512> true_keys{};
  c10::toString(keys).copy(true_keys.data(), true_keys.size() - 1);
  c10::IValue boxed = c10::ivalue::Tuple::create(1, "two", c10::List<double>({3.0}));
  c10::IValue boxed_tensor = t;
  std::optional<at::Tensor> some = t;
  std::optional<at::Tensor> none;
  std::vector<at::Tensor> vector{t, undefined};
  at::TensorList array = vector;
  c10::List<std::optional<at::Tensor>> list({some, none});
  std::array<int64_t, 1> shape{2};
  DLTensor dl{numbers.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape.data(), nullptr, 0};
  DLTensor* dl_pointer = &dl;
#ifdef WITH_PYTHON
  pybind11::handle handle(object);
#endif
  c10::TensorImpl* freed = t.clone().unsafeGetTensorImpl();
  *nowhere = 1;
}
// NOLINTEND(performance-unnecessary-copy-initialization,bugprone-unused-local-non-trivial-variable)

int main() {
  hold_values(nullptr);
}
