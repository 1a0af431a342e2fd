#pragma once

#include "inspect/diagnose/crashes/incident.h"

namespace pyext::diagnose {

// The thread ran the interpreter's code without holding the GIL, or another thread does so.
bool explain_missing_gil(const Incident& incident, std::vector<Finding>& findings);

}  // namespace pyext::diagnose
