#pragma once

#include "inspect/diagnose/crashes/incident.h"

namespace pyext::diagnose {

// If the thread aborted in Py_FatalError(), puts a `fatal_error` with its message first.
void add_fatal_error(const Incident& incident, std::vector<Finding>& findings);

// The message of such a finding, if the interpreter itself gave it and not an extension.
std::string_view interpreters_complaint(const std::vector<Finding>& findings);

}  // namespace pyext::diagnose
