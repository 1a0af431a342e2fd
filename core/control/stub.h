#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "control/transaction.h"
#include "inspect/cpython/python.h"
#include "inspect/symbols/process.h"

namespace pyext::control {

// A few hundred bytes of machine code in the target that run a piece of Python source. The stub
// keeps a pending exception, holds back the program's signal handlers, and lets no exception out.
//
// It lies in the padding between the end of a library's segment and the end of that page, so
// placing it takes only writes to memory that nothing uses. It stays there for good, since a thread
// may be in it when the debugger goes.
class Stub {
 public:
  // Throws an Error if this Python lacks a function that the stub calls, or there is no room.
  static Stub place(Process& process, const cpython::Installation& installation,
                    std::string_view source, Transaction& change);

  // Where to send a thread that holds the GIL and stands at a function's first instruction, or
  // just after a call. It comes back to the address in return_slot(), with its registers intact.
  Address detour() const;
  static Address return_slot(Address sp);
  // The same work as an `int function(void*)`, for a pending call.
  Address function() const;
  // An instruction that both pass after the source has run.
  Address done() const;
  bool contains(Address pc) const;
  // False once the process has run another program, of which lldb tells nothing.
  bool is_intact(Memory& memory) const;

 private:
  Stub(Address start, Address data) : start_(start), data_(data) {}

  Address start_;
  Address data_;
};

// Puts more code at the far end of such a padding. Throws an Error if there is no room.
Address place_beside_stub(Process& process, Library& interpreter, const std::string& code,
                          Transaction& change);

// Throws an Error if this Python lacks it.
Address interpreter_function(Library& interpreter, std::string_view name);

// Why there is no stub for this processor or kernel, as a sentence; empty if there is one.
std::string why_no_stub(const Architecture& architecture);

}  // namespace pyext::control
