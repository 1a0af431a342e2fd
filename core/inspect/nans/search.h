#pragma once

#include "inspect/nans/report.h"
#include "inspect/values/scopes.h"

namespace pyext::nans {

// Checks every array and floating-point number that the variables of all frames lead to, and those
// that their graphs have saved. What cannot be read becomes a gap of the report.
Report search(Stop& stop, Scopes& scopes, const tensor::Progress& progress = {});

}  // namespace pyext::nans
