#pragma once

#include <cstdint>
#include <optional>

#include "inspect/target/memory.h"

namespace pyext::diagnose {

// The few kinds of instruction that tell why a fault happened.
enum class InstructionKind : uint8_t {
  kOther,
  kCompilerTrap,
  kAvx,
  kAvx512,
  kPrivileged,
  kReturn,
  kDivision
};

// kOther if it cannot be read, and on other processors than x86-64.
InstructionKind kind_of_instruction(Memory& memory, Address pc);

// The divisor of the integer division at which these registers stand. Nothing if it is unknown.
std::optional<uint64_t> divisor_at(Memory& memory, const Registers& registers);

}  // namespace pyext::diagnose
