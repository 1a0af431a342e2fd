// The boilerplate of an extension module whose functions each take one argument.
#pragma once

#include <Python.h>

#define FUNCTION(name) {#name, name, METH_O, NULL}

#define MODULE(name, ...)                                                            \
  static PyMethodDef methods[] = {__VA_ARGS__, {NULL, NULL, 0, NULL}};               \
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, #name, NULL, -1, methods}; \
  PyMODINIT_FUNC PyInit_##name(void) {                                               \
    return PyModule_Create(&definition);                                             \
  }
