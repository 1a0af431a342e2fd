#pragma once

#include "inspect/snapshot/recorder.h"
#include "inspect/values/stop.h"

namespace pyext::snapshot {

// Reads what the variables of these stacks lead to, so that the recorder keeps about `bytes` more.
// The nearest values come first, and the user's own before a library's. A large array gives its
// edges, and what room is left then goes to whole arrays, the smallest first.
void copy_variables(Stop& stop, const ProcessStacks& stacks, Recorder& recorder, uint64_t bytes);

}  // namespace pyext::snapshot
