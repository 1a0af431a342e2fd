#pragma once

#include <string>

#include "inspect/cpython/python.h"

namespace pyext::cpython {

// Up to 3.10 only a function knows its qualified name, and a frame does not point to its function.
// This looks for the function where it is likely to be, and gives `name` if it is not there.
std::string find_qualified_name(const Python& python, Remote<FrameData> frame, Object code,
                                const std::string& name);

}  // namespace pyext::cpython
