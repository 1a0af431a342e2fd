#pragma once

#include "packs/pack.h"

// What the kernel's settings allow: tracing, and core files.
namespace pyext::doctor {

Check check_ptrace();
// For a process on this machine, or for one that would be started from here if `pid` is 0.
Check check_cores(int pid);

}  // namespace pyext::doctor
