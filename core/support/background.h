#pragma once

#include <functional>
#include <future>

namespace pyext {

// Runs `work` on another thread, or within the future's get() if no thread can be started. That
// thread takes no signals, as a debugger expects them on its own. `work` must not log, nor ask
// about Ctrl-C.
std::future<void> in_background(std::function<void()> work);

}  // namespace pyext
