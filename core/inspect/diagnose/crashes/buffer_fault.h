#pragma once

#include "inspect/diagnose/crashes/incident.h"

namespace pyext::diagnose {

// The fault's address lies in the buffer of a variable, or code has run off one of its ends.
bool explain_buffer_fault(const Incident& incident, std::vector<Finding>& findings);

// The same for an overrun of a buffer that no variable is known to have.
bool explain_runaway_loop(const Incident& incident, std::vector<Finding>& findings);

}  // namespace pyext::diagnose
