// A ufunc for one element. It calls the function `callback` of the main module.

#include <Python.h>
#include <numpy/ndarraytypes.h>
#include <numpy/ufuncobject.h>
#include <unistd.h>

static void each(char** out, const npy_intp* count, const npy_intp* steps, void* main) {
  const long n = getpid();                                                     // first
  *(void**)out[1] = PyObject_CallMethod((PyObject*)main, "callback", "l", n);  // call
  getppid();                                                                   // last
}

static PyUFuncGenericFunction loops[] = {each};
static char types[] = {NPY_LONG, NPY_OBJECT};
static void* data[1];
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "example", nullptr, -1};

PyMODINIT_FUNC PyInit_example() {
  import_array();
  import_umath();
  data[0] = PyImport_AddModule("__main__");
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddObject(
      module, "each",
      PyUFunc_FromFuncAndData(loops, data, types, 1, 1, 1, PyUFunc_None, "each", "", 0));
  return module;
}
