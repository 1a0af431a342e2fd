#pragma once

// Finds a frame's caller by reading the machine code of its function, where no unwind information
// says how. A stack is full of return addresses that calls have left behind, and only the code
// knows which one it will use.
//
// A walk takes both ways at each branch, and keeps track of the registers and the stack as far as
// plain moves and sums go. It runs nothing. Get one from Architecture::code_walker().

#include <optional>
#include <vector>

#include "platform/arch/registers.h"

namespace pyext {

class CodeWalker {
 public:
  // How a function gets from its entry to one of its instructions.
  struct Arrival {
    Address sp;        // there
    Registers caller;  // which a return would restore, if `sp` is the frame's
  };

  virtual ~CodeWalker() = default;

  // All walks from now on may visit so many instructions together.
  virtual void allow(size_t instructions) = 0;

  // Walks on from `frame` to the function's returns, and gives the registers after each one.
  // `in_call` says that the pc is a return address, and so the call before it may never return.
  virtual std::vector<Registers> walk_to_returns(const Registers& frame, bool in_call) = 0;

  // Walks from the start of `function`, with its return address at `slot`, to the pc of `frame`.
  // Nothing if no way leads there, or if the size of the function's frame can vary.
  virtual std::optional<Arrival> walk_from_entry(AddressRange function, Address slot,
                                                 const Registers& frame) = 0;
};

}  // namespace pyext
