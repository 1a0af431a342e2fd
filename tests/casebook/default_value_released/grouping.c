#include "../module.h"

static PyObject* add_member(PyObject* self, PyObject* triple) {
  PyObject *groups, *name, *member;
  if (!PyArg_ParseTuple(triple, "OOO", &groups, &name, &member)) return NULL;
  PyObject* empty = PySet_New(NULL);
  PyObject* members = PyDict_SetDefault(groups, name, empty);
  Py_DECREF(empty);
  PySet_Add(members, member);
  Py_DECREF(members);
  Py_RETURN_NONE;
}

MODULE(grouping, FUNCTION(add_member))
