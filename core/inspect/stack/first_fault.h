#pragma once

#include <optional>

#include "inspect/stack/capture.h"

namespace pyext {

// faulthandler, the workers of data loaders and others catch a fault, and then raise a signal that
// has no address. This is `crash` with the address of the first fault, from the frame that the
// kernel made for the handler; or else `crash` as it is. Its signal is always the fatal one.
Crash first_fault(Process& process, const Capture& capture, const Crash& crash);

// The fault for which the kernel made the handler's frame at `context`, with the fault's own
// signal. That frame does not tell SIGSEGV from SIGBUS, so `likely_signal` is tried first. Nothing
// if the signal was merely sent.
std::optional<Crash> handled_fault(Process& process, int tid, Address context, int likely_signal);

}  // namespace pyext
