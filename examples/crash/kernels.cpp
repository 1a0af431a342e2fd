// A small extension module with a bug: scale() never allocates its output.

#include <Python.h>

#include <array>
#include <vector>

namespace kernels {

[[gnu::noinline]] void scale_kernel(const std::vector<double>& in, double* out, double factor) {
  for (size_t i = 0; i < in.size(); ++i) out[i] = in[i] * factor;
}

namespace {

// scale(values, factor)
PyObject* scale(PyObject* /*module*/, PyObject* arguments) {
  PyObject* list = nullptr;
  double factor = 0;
  if (!PyArg_ParseTuple(arguments, "O!d", &PyList_Type, &list, &factor)) return nullptr;
  std::vector<double> values;
  values.reserve(static_cast<size_t>(PyList_Size(list)));
  for (Py_ssize_t i = 0; i < PyList_Size(list); ++i) {
    values.push_back(PyFloat_AsDouble(PyList_GetItem(list, i)));
  }
  static std::vector<double> output;
  scale_kernel(values, output.data(), factor);
  Py_RETURN_NONE;
}

// for_each_batch(step, count) calls step(0), step(1) and so on.
PyObject* for_each_batch(PyObject* /*module*/, PyObject* arguments) {
  PyObject* step = nullptr;
  int count = 0;
  if (!PyArg_ParseTuple(arguments, "Oi", &step, &count)) return nullptr;
  for (int batch = 0; batch < count; ++batch) {
    PyObject* result = PyObject_CallFunction(step, "i", batch);
    if (!result) return nullptr;
    Py_DECREF(result);
  }
  Py_RETURN_NONE;
}

std::array<PyMethodDef, 3> methods{{{"scale", scale, METH_VARARGS, nullptr},
                                    {"for_each_batch", for_each_batch, METH_VARARGS, nullptr},
                                    {}}};
PyModuleDef definition{PyModuleDef_HEAD_INIT, "kernels", nullptr, -1, methods.data()};

}  // namespace
}  // namespace kernels

PyMODINIT_FUNC PyInit_kernels() {
  return PyModule_Create(&kernels::definition);
}
