#pragma once

#include "inspect/diagnose/crashes/incident.h"

namespace pyext::ctypes {

// A ctypes pointer in a variable points to the fault, where nothing is mapped any more. Returns
// whether it has put that cause first.
bool explain_dangling_pointer(const diagnose::Incident& incident, std::vector<Finding>& findings);

}  // namespace pyext::ctypes
