#include "../module.h"

static int changes;
static PyObject* callback;
static pthread_t dispatcher;

__attribute__((noinline)) static void module_changed(const char* name, int event) {
  PyObject* arguments = Py_BuildValue("(si)", name, event);
  Py_XDECREF(PyObject_CallObject(callback, arguments));
  Py_XDECREF(arguments);
}

static void* dispatch(void* unused) {
  char name[32] = "";
  if (read(changes, name, sizeof name - 1) > 0) module_changed(name, 1);
  return unused;
}

static PyObject* subscribe(PyObject* self, PyObject* pair) {
  if (!PyArg_ParseTuple(pair, "iO", &changes, &callback)) return NULL;
  Py_INCREF(callback);
  pthread_create(&dispatcher, NULL, dispatch, NULL);
  Py_RETURN_NONE;
}

static PyObject* commit(PyObject* self, PyObject* descriptor) {
  const int commits = (int)PyLong_AsLong(descriptor);
  PyThreadState* state = PyEval_SaveThread();
  if (write(commits, "interfaces", 10) > 0) pthread_join(dispatcher, NULL);
  PyEval_RestoreThread(state);
  Py_RETURN_NONE;
}

MODULE(datastore, FUNCTION(subscribe), FUNCTION(commit))
