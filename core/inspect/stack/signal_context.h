#pragma once

#include <optional>

#include "inspect/target/memory.h"

namespace pyext {

// What the kernel saved of a thread as it called a signal handler. A handler gets a siginfo only if
// it asks for one, but it always gets this.
struct SignalContext {
  Registers registers;

  // The fault that the thread had just taken, as its signal would have reported it. `last_signal`
  // is the one that the handler raised. Nothing if the first signal was sent, or was another one.
  std::optional<Crash> fault;
};

// `address` is the stack pointer of a signal's trampoline frame. Only x86-64 is supported.
std::optional<SignalContext> read_signal_context(Memory& memory, Address address, int last_signal);

}  // namespace pyext
