#pragma once

#include "inspect/cpython/python.h"

namespace pyext::cpython {

// The names of the interpreter's own types are constants in its file, which a core leaves out. If
// that file is missing, this finds the common ones by where modules keep them, or keep an instance.
TypeNames find_static_type_names(const Python& python);

}  // namespace pyext::cpython
