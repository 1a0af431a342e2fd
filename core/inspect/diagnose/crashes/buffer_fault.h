#pragma once

#include "inspect/diagnose/crashes/incident.h"

namespace pyext::diagnose {

// The fault's address lies in the buffer of a variable, or code has run off one of its ends.
bool explain_buffer_fault(const Incident& incident, std::vector<Finding>& findings);

}  // namespace pyext::diagnose
