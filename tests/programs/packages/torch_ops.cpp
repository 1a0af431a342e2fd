#include <ATen/core/Tensor.h>
#include <Python.h>
#include <torch/library.h>

namespace {

at::Tensor scale(const at::Tensor& x, double factor) {
  at::Tensor out = x.clone();  // line: scale
  return out.mul_(factor);
}

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "myops", nullptr, -1};

}  // namespace

TORCH_LIBRARY(myops, m) {
  m.def("scale", scale);
}

PyMODINIT_FUNC PyInit_myops() {
  return PyModule_Create(&definition);
}
