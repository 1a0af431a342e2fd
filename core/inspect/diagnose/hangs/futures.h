#pragma once

#include "inspect/diagnose/hangs/threads.h"

namespace pyext::diagnose {

inline constexpr std::string_view kFutureSource = "/concurrent/futures/_base.py";

// The wait for a concurrent.futures.Future, which `thing` names. The thread that runs it can end
// the wait, or else any thread of the ThreadPoolExecutor in whose queue it is.
Wait wait_for_future(Stop& stop, const Threads& threads, cpython::Object future, std::string thing);

// For a thread in wait() or as_completed(). Nothing for any other.
std::optional<Wait> wait_for_futures(Stop& stop, const Threads& threads, const ThreadStack& thread);

}  // namespace pyext::diagnose
