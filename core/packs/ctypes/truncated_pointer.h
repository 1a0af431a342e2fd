#pragma once

#include "inspect/diagnose/crashes/incident.h"

namespace pyext::ctypes {

// Whether the innermost Python frame has called the code that crashed through ctypes.
bool is_in_call(const diagnose::Incident& incident);

// Unless it is told otherwise, ctypes takes a function's result and its integer arguments for C
// ints. Puts a `truncated_pointer` first if the fault's address is what is then left of a pointer.
bool explain_truncated_pointer(const diagnose::Incident& incident, std::vector<Finding>& findings);

}  // namespace pyext::ctypes
