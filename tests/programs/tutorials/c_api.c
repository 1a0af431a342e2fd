// Each file here has one function that calls Python back, with comments that name three lines.

#include <Python.h>
#include <unistd.h>

static PyObject* each(PyObject* Py_UNUSED(module), PyObject* callback) {
  const long number = getpid();                                     // first
  PyObject* result = PyObject_CallFunction(callback, "l", number);  // call
  getppid();                                                        // last
  return result;
}

static PyMethodDef functions[] = {{"each", each, METH_O, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "example", NULL, -1, functions};

PyMODINIT_FUNC PyInit_example(void) {
  return PyModule_Create(&definition);
}
