#include "../module.h"

static PyObject* apply(PyObject* module, PyObject* volume) {
  PyObject* arguments = PyTuple_New(1);
  PyTuple_SET_ITEM(arguments, 0, volume);
  Py_DECREF(arguments);
  Py_RETURN_NONE;
}

MODULE(operators, FUNCTION(apply))
