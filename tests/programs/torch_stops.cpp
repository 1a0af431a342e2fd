// Custom operators of torch, to stop in.
// NOLINTBEGIN(performance-unnecessary-copy-initialization)
#include <ATen/core/Tensor.h>
#include <torch/library.h>

void scribble(const at::Tensor& x) {
  x.data_ptr<float>()[3] = -999.F;  // line: scribble
}

int64_t rows(const at::Tensor& x, int64_t call) {
  const at::Tensor same = x;
  return same.size(0) + call;  // line: rows
}

TORCH_LIBRARY(torch_stops, library) {
  library.def("scribble", &scribble);
  library.def("rows", &rows);
}
// NOLINTEND(performance-unnecessary-copy-initialization)
