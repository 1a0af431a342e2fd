#pragma once

#include "inspect/diagnose/hangs/kernel_waits.h"
#include "inspect/values/stop.h"

namespace pyext::diagnose {

// Adds the findings, and the process's place in its job. `stacks` are those of all threads. A
// diagnosis that fails adds a note, and the others still run.
void complete(Stop& stop, ProcessStacks& stacks);

// The stacks of all threads, completed so.
ProcessStacks examine(Target& target, BinaryCache& binaries, Detail detail,
                      std::optional<size_t> locals_length);

// For live processes of one host, each completed so. Settles their ranks, and adds the findings
// about the whole job. If some run Python, it drops the others that Python did not start.
// `kernel` was read before any of them was paused.
void complete_job(std::vector<ProcessStacks>& processes, const KernelWaits& kernel);

}  // namespace pyext::diagnose
