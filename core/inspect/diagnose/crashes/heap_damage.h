#pragma once

#include "inspect/diagnose/crashes/incident.h"

namespace pyext::diagnose {

// What follows a variable's buffer on the heap has been overwritten. A guess.
bool explain_overwritten_block(const Incident& incident, std::vector<Finding>& findings);

// The allocator has met damage, and there is no suspect.
bool explain_heap_damage(const Incident& incident, std::vector<Finding>& findings);

// Whether the thread faulted or aborted within malloc(), free() or their kin.
bool is_in_allocator(const Incident& incident);

}  // namespace pyext::diagnose
