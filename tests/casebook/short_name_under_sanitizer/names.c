// Flags: -fsanitize=address
#include "../module.h"

static PyObject* phonetic_code(PyObject* module, PyObject* name) {
  char* letters = strdup(PyUnicode_AsUTF8(name));
  char* end = letters + strlen(letters);
  if (end[-2] == 'E' && end[-1] == 'E') strcpy(end - 2, "Y");
  PyObject* code = PyUnicode_FromString(letters);
  free(letters);
  return code;
}

MODULE(names, FUNCTION(phonetic_code))
