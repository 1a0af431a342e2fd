#pragma once

#include <optional>

#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/hangs/threads.h"

namespace pyext::diagnose {

// For a thread that sleeps on `futex`: its wait for a mutex, another thread's end, a static
// variable, a call_once or a lock of the C library. Nothing if it is none of those.
std::optional<Wait> native_wait(Process& process, const Threads& threads, const ThreadStack& thread,
                                const FutexWait& futex);

}  // namespace pyext::diagnose
