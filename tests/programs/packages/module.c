#include <Python.h>

#include "sums.h"

static PyObject* triangle(PyObject* self, PyObject* count) {
  (void)self;
  return PyLong_FromLong(sum_to(PyLong_AsLong(count)));
}

static PyMethodDef methods[] = {{"triangle", triangle, METH_O, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_sums", NULL, -1, methods};

PyMODINIT_FUNC PyInit__sums(void) {
  return PyModule_Create(&module);
}
