#include <ATen/core/Tensor.h>
#include <Python.h>
#include <torch/library.h>

static at::Tensor scale(const at::Tensor& x, double factor) {
  at::Tensor out = x.clone();  // line: scale
  return out.mul_(factor);
}

TORCH_LIBRARY(myops, m) {
  m.def("scale", scale);
}

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "myops", nullptr, -1};

PyMODINIT_FUNC PyInit_myops() {
  return PyModule_Create(&module);
}
