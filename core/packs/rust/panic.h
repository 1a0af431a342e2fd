#pragma once

// Reads a panic from the stack of the thread that it has aborted.
//
// Rust fixes no layout and a release build has no symbols, so the parts are recognised by their
// shapes. The frame that ran the panic hook holds a reference to the panic's Location, next to a
// `&dyn Any` for its message. A panic that unwinds moves the message into an exception on the heap.

#include <optional>
#include <string>

#include "inspect/symbols/process.h"

namespace pyext::rust {

struct Location {
  std::string file;
  uint32_t line = 0;
  uint32_t column = 0;
};

struct Panic {
  std::string message;  // empty if the payload is no text
  std::optional<Location> place;
  bool unwinds = false;
  std::string second_message;  // of the panic that ended the unwinding, if one did
};

// `stack` starts at the frame that aborted. Nothing if the thread was not panicking.
std::optional<Panic> read_panic(Process& process, AddressRange stack);

// For a thread that hands `exception` to the unwinder. Nothing unless that is a panic.
std::optional<Panic> read_starting_panic(Process& process, Address exception, Address sp);

}  // namespace pyext::rust
