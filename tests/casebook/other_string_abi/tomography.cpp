// Flags: -L. -Wl,--no-as-needed -lscan
#include <string>

#include "../module.h"

namespace scan {
size_t add_option(const std::string& name);
}

static PyObject* configure(PyObject*, PyObject* name) {
  return PyLong_FromSize_t(scan::add_option(PyUnicode_AsUTF8(name)));
}

MODULE(tomography, FUNCTION(configure))
