#pragma once

#include <span>

#include "inspect/stack/stack.h"

namespace pyext::diagnose {

// Among live processes of one host, tells the ranks from their launchers and their children. A rank
// that a library's own state has given always stays.
void settle_ranks(std::span<ProcessStacks> processes);

}  // namespace pyext::diagnose
