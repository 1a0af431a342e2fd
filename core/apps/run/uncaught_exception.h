#pragma once

#include <csignal>
#include <optional>

#include "inspect/stack/stack.h"
#include "inspect/symbols/binary.h"

// An uncaught Python exception gets a report with --locals, or if it comes from a CUDA kernel's
// fault. Python frees it before the process exits, so control/startup/sitecustomize.py sends a
// signal while it exists.
namespace pyext::run {

// Makes the Python processes that this one starts load that module.
void ask_for_uncaught_exceptions();

// Whether a signal may be the one that it sends.
bool may_announce_exception(const siginfo_t& info);

// For the thread that has stopped at such a signal: one stack with the frames of the traceback.
// Nothing if the signal came from other code. With no `locals_length`, also nothing unless the
// exception reports the fault of a CUDA kernel.
std::optional<ProcessStacks> read_uncaught_exception(int tid, BinaryCache& binaries,
                                                     std::optional<size_t> locals_length);

}  // namespace pyext::run
