#pragma once

#include "inspect/builds/backend.h"

namespace pyext::cython {

// For break-why and `pyext debuginfo`.
const builds::Language& language();

}  // namespace pyext::cython
