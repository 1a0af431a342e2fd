#pragma once

#include <cstdint>

#include "inspect/stack/stack.h"

namespace pyext {

// Equal for processes that do the same thing: they have the same Python stacks, wait in the same
// kind of collective, and have met the same end. Crashes need only have the same crash_signature().
//
// It leaves out what differs by chance. A thread that spins in a library has other native frames at
// each look, so only those of a thread that crashed or called exit() count. In a distributed job,
// the threads that libraries run for themselves do not count either.
uint64_t stack_signature(const ProcessStacks& process);

}  // namespace pyext
