#pragma once

#include <optional>
#include <string>

#include "platform/memory/address.h"

namespace pyext {

// A signal that is killing the target, or has killed it.
struct Crash {
  int tid = 0;
  int signal = 0;
  std::optional<Address> address;  // only if the processor raised the signal and gave one
  bool by_processor = false;       // and not by kill(), raise() or abort()
  int code = 0;                    // the processor's si_code, such as FPE_FLTOVF; 0 if not known
  // If a handler raised the signal again: where the kernel saved the registers of the first fault.
  Address context;
  // The pc of a fault that was seen earlier. The thread may have entered a handler since.
  std::optional<Address> faulted_at;
};

// Nothing for a signal that is no crash, such as a debugger's SIGSTOP or a breakpoint's SIGTRAP.
// `code` and `address` are the siginfo's si_code and si_addr.
std::optional<Crash> crash_from_signal(int tid, int signal, int code, Address address);

// `pyext run --debug` takes the signal away as it hands a process to a debugger, and tells of it in
// this variable. It holds while the thread stands at `pc`.
inline constexpr const char* kCrashVariable = "PYEXT_CRASH";
std::string encode_crash(const Crash& crash, Address pc);
std::optional<std::pair<Crash, Address>> decode_crash(std::string_view text);

// "SIGSEGV".
std::string signal_name(int signal);
// Of a name that signal_name() gives.
int signal_number(std::string_view name);

}  // namespace pyext
