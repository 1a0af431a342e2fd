#pragma once

namespace pyext::sanitizers {

// Whether LeakSanitizer will look for leaks as this process exits. It reads only the process's
// program and environment, and so works as soon as the process has called exec().
bool will_check_leaks(int pid);

}  // namespace pyext::sanitizers
