#pragma once

#include "inspect/symbols/process.h"

namespace pyext::cpython {

// Whether the process has an interpreter. Throws an Error if the interpreter seems to be in a file
// that cannot be read, such as a program that embeds it and has been deleted.
bool has_python(Process& process);

}  // namespace pyext::cpython
