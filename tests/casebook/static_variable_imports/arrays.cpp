#include "../module.h"

static PyObject* api_table(PyObject*, PyObject* look_up) {
  static PyObject* table = PyObject_CallObject(look_up, nullptr);
  Py_XINCREF(table);
  return table;
}

MODULE(arrays, FUNCTION(api_table))
