#pragma once

#include <string>

#include "inspect/stack/stack.h"

// Small questions about one frame.
namespace pyext::diagnose {

// A native frame of the interpreter, or of an extension module of the standard library.
bool is_interpreter_frame(const Frame& frame);
// A native frame of the C or C++ runtime.
bool is_runtime_frame(const Frame& frame);
// A frame of exit(), or of another function of the C library that runs exit handlers.
bool is_exit_frame(const Frame& frame);
// A function from a header of the C++ library.
bool is_standard_template(const Site& site);
// That, or one from a header of Python, such as Py_DECREF.
bool is_inline_helper(const Site& site);

// "f at file.cpp:12", or as much of that as is known.
std::string place_of(const Site& site);
// The same, and then the library in parentheses.
std::string place_and_library(const Site& site);

}  // namespace pyext::diagnose
