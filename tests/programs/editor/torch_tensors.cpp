// Tensors in a C++ frame, for an editor to open.

#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>

#include <vector>

struct Holder {
  at::Tensor inner;
};

extern "C" long look() {
  const at::Tensor matrix = at::arange(6).reshape({2, 3});
  const at::Tensor* pointer = &matrix;
  const std::vector<at::Tensor> list{at::Tensor(), matrix};
  const Holder holder{matrix};
  return pointer->numel();  // line: stop
}
