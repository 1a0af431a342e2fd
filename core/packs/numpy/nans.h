#pragma once

#include "inspect/nans/guide.h"

namespace pyext::numpy {

// Knows NumPy's scalars, such as np.float32.
nans::Guide& scalar_guide();

}  // namespace pyext::numpy
