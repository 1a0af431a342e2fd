#pragma once

#include <optional>
#include <string>

#include "target/address.h"

namespace pyext {

// A signal that is killing the target, or has killed it.
struct Crash {
  int tid = 0;
  int signal = 0;
  std::optional<Address> address;  // only if the processor raised the signal and gave one
};

// Nothing for a signal that is no crash, such as a debugger's SIGSTOP or a breakpoint's SIGTRAP.
// `code` and `address` are the siginfo's si_code and si_addr.
std::optional<Crash> crash_from_signal(int tid, int signal, int code, Address address);

// "SIGSEGV".
std::string signal_name(int signal);

}  // namespace pyext
