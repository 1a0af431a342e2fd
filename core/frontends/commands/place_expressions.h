#pragma once

#include "frontends/commands/python_lookup.h"
#include "inspect/heap/survey.h"

namespace pyext {

// The plainest expression with which py-print and py-memory reach a place from the selected frame.
// That is its path, its path after a frame or a module, or else its address. Each is tried, since a
// name may mean another value here. Empty if the place is no value.
std::string expression_for(PythonLookup& lookup, const heap::Place& place);

}  // namespace pyext
