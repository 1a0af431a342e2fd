#pragma once

#include "inspect/cpython/source.h"
#include "inspect/stack/stack.h"

namespace pyext::cython {

// Leads a site in the C or C++ file that Cython has generated to its line of the .pyx file. That
// needs the generated file.
void find_original_line(Site& site, cpython::Sources& sources);

}  // namespace pyext::cython
