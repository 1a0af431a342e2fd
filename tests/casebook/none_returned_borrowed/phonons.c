// Flags: -s
#include "../module.h"

static PyObject* calculate(PyObject* module, PyObject* step) {
  return Py_None;
}

MODULE(phonons, FUNCTION(calculate))
