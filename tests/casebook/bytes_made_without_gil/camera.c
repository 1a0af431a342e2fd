#include "../module.h"

static char pixels[256];

static PyObject* image_buffer(PyObject* module, PyObject* number) {
  PyThreadState* state = PyEval_SaveThread();
  PyObject* image = PyBytes_FromStringAndSize(pixels, sizeof pixels);
  PyEval_RestoreThread(state);
  return image;
}

MODULE(camera, FUNCTION(image_buffer))
