#pragma once

#include "inspect/cpython/frames.h"
#include "inspect/cpython/types.h"

namespace pyext::cpython {

// Whatever its name is. Null if the function takes none. Throws ReadError.
Object first_argument(Types& types, const Frame& frame);

}  // namespace pyext::cpython
