#pragma once

#include <optional>
#include <vector>

#include "inspect/cpython/python.h"
#include "inspect/symbols/process.h"

namespace pyext {

// Cuts `threads` down to kMaxThreads. It keeps the thread that crashed, the main thread, the
// selected thread and those that hold a GIL, and then the first ones in the list.
void apply_thread_limit(Process& process, const cpython::Installation& installation,
                        std::optional<int> selected, std::vector<Thread>& threads);

}  // namespace pyext
