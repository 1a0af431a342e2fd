#pragma once

#include <optional>

#include "platform/arch/x86_64.h"

namespace pyext::x86_64 {

// What an instruction does to the general registers, the stack and the flow of control.
struct Effect {
  enum class Kind : uint8_t {
    kOther,  // `to` and `clobbers` get unknown values
    kMove,
    kLoadAddress,
    kAdd,
    kSubtract,
    kAnd,
    kPush,
    kPop,
    kLeave,
    kCall,
    kJump,
    kBranch,
    kReturn,
    kStop  // a trap, or no instruction at all
  };

  // An operand. Any that is not a whole word, or has an index or a segment, is kUnknown.
  struct Place {
    enum class Kind : uint8_t { kUnknown, kRegister, kConstant, kMemory };

    Kind kind = Kind::kUnknown;
    int base = -1;       // the register, or that of the address; -1 for an absolute address
    uint64_t value = 0;  // the constant, or the displacement
  };

  Kind kind = Kind::kStop;
  Address end;
  Place to;
  Place from;
  uint32_t clobbers = 0;  // a bit for each register
};

Effect effect_at(Memory& memory, Address pc);

}  // namespace pyext::x86_64
