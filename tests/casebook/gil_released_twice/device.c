#include "../module.h"

static PyObject* error_messages(PyObject* module, PyObject* handle) {
  PyThreadState* for_the_count = PyEval_SaveThread();
  PyThreadState* for_the_texts = PyEval_SaveThread();
  PyEval_RestoreThread(for_the_texts);
  PyEval_RestoreThread(for_the_count);
  return PyList_New(0);
}

MODULE(device, FUNCTION(error_messages))
