#pragma once

#include "inspect/cpython/frames.h"

namespace pyext::cpython {

// Up to 3.10 its function's name is not qualified. Throws ReadError if `code` is no code object.
Code read_code_object(const Python& python, Object code);

}  // namespace pyext::cpython
