// Flags: -L. -Wl,--no-as-needed -lcodec
#include "../module.h"
#include "codec.h"

static PyObject* quality(PyObject* self, PyObject* data) {
  struct codec codec;
  codec_init(&codec);
  codec_read_header(&codec, PyBytes_AsString(data));
  return PyLong_FromLong(codec.quality);
}

MODULE(pictures, FUNCTION(quality))
