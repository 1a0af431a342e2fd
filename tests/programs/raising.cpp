// An extension that sets Python exceptions, by the C API alone.

#include <Python.h>

#include <array>
#include <stdexcept>

namespace {

[[gnu::noinline]] void check_size(long size) {
  if (size < 0) PyErr_Format(PyExc_ValueError, "bad size %ld", size);  // line: set
}

PyObject* resize(PyObject* /*module*/, PyObject* size) {
  check_size(PyLong_AsLong(size));
  return PyErr_Occurred() ? nullptr : PyLong_FromLong(0);
}

[[gnu::noinline]] void look_up() {
  throw std::out_of_range("no such row");  // line: throw
}

PyObject* row(PyObject* /*module*/, PyObject* /*number*/) {
  try {
    look_up();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_IndexError, error.what());
  }
  return nullptr;
}

PyObject* recover(PyObject* /*module*/, PyObject* /*text*/) {
  check_size(-1);
  PyErr_Clear();
  return PyLong_FromLong(0);
}

std::array<PyMethodDef, 4> functions{{{"resize", resize, METH_O, nullptr},
                                      {"row", row, METH_O, nullptr},
                                      {"recover", recover, METH_O, nullptr},
                                      {}}};
PyModuleDef definition{PyModuleDef_HEAD_INIT, "raising", nullptr, 0, functions.data()};

}  // namespace

PyMODINIT_FUNC PyInit_raising() {
  return PyModuleDef_Init(&definition);
}
