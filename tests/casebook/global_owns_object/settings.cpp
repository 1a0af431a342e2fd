#include "../module.h"

struct Owner {
  ~Owner() { Py_XDECREF(object); }
  PyObject* object = nullptr;
};

static Owner limit;

static PyObject* remember(PyObject*, PyObject* number) {
  limit.object = PyLong_FromLong(PyLong_AsLong(number));
  Py_RETURN_NONE;
}

MODULE(settings, FUNCTION(remember))
