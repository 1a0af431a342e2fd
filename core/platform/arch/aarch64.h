#pragma once

#include "platform/arch/architecture.h"
#include "platform/arch/registers.h"

// 64-bit Arm, by the AAPCS64. aarch64.cpp has its registers and machine code, and
// aarch64_signals.cpp the state that Linux saves for a signal handler.
namespace pyext::aarch64 {

// The DWARF numbers. Those of x0 to x30 are 0 to 30.
enum Register : uint8_t { kFramePointer = 29, kLink, kSp, kPc, kThreadPointer };

inline constexpr uint64_t kInstructionSize = 4;

// Every instruction is one word, with its fields in fixed places.
class Code {
 public:
  // Unreadable code reads as an instruction that matches no pattern here.
  Code(Memory& memory, Address pc) : bits_(memory.try_read<uint32_t>(pc).value_or(UINT32_MAX)) {}
  explicit Code(uint32_t bits) : bits_(bits) {}

  bool is(uint32_t pattern, uint32_t mask = UINT32_MAX) const { return (bits_ & mask) == pattern; }
  uint32_t field(unsigned first, unsigned width) const {
    return (bits_ >> first) & ((1U << width) - 1);
  }
  // The numbers of its registers.
  int destination() const { return static_cast<int>(field(0, 5)); }
  int base() const { return static_cast<int>(field(5, 5)); }
  int index() const { return static_cast<int>(field(16, 5)); }

 private:
  uint32_t bits_;
};

class Aarch64 final : public Architecture {
 public:
  Aarch64();

  bool follows_call(Memory& memory, Address address) const override;
  bool is_at_system_call(Memory& memory, Address pc) const override;
  bool is_signal_trampoline(Memory& memory, Address pc) const override;
  InstructionKind kind_of_instruction(Memory& memory, Address pc) const override;
  std::string_view extension_at(Memory& memory, Address pc) const override;
  Registers registers_at_call(Memory& memory, Address return_address, Address sp) const override;
  std::optional<uint64_t> getter_result(Memory& memory, Address function,
                                        Address object) const override;
  std::optional<uint64_t> deleted_size(Memory& memory, Address destructor) const override;
  std::optional<Registers> saved_registers(Memory& memory, Address context) const override;
  std::optional<Fault> saved_fault(Memory& memory, Address context, int signal) const override;
};

}  // namespace pyext::aarch64
