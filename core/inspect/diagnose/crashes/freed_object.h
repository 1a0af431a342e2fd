#pragma once

#include "inspect/diagnose/crashes/incident.h"

namespace pyext::diagnose {

// An object that must never be freed, such as None or a built-in type, has no references left.
bool explain_immortal_object(const Incident& incident, std::vector<Finding>& findings);

// A variable or a container refers to an object that has been freed, and the thread met that.
bool explain_freed_object(const Incident& incident, std::vector<Finding>& findings);

}  // namespace pyext::diagnose
