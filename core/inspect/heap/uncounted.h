#pragma once

#include "inspect/heap/forest.h"

namespace pyext::heap {

// Adds a note if the forest has objects that may own memory which pyext cannot see: those of an
// extension's type that no pack knows, and mapped files.
void note_uncounted_memory(const Graph& graph, const Forest& forest,
                           std::vector<std::string>& notes);

}  // namespace pyext::heap
