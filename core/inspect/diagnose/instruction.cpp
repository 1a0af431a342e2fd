#include "inspect/diagnose/instruction.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/log.h"

namespace pyext::diagnose {
namespace {

constexpr int kLongestInstruction = 15;
// The DWARF number of each register, in the order in which instructions number them.
constexpr std::array kRegisters{0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};

// The bits of a REX prefix.
constexpr unsigned kWide = 8;
constexpr unsigned kHighIndex = 2;
constexpr unsigned kHighBase = 1;

bool is_one_of(unsigned byte, std::initializer_list<unsigned> bytes) {
  return std::ranges::find(bytes, byte) != bytes.end();
}

// Reads one x86-64 instruction from left to right. Throws ReadError.
class Decoder {
 public:
  Decoder(Memory& memory, Address pc) : memory_(memory), at_(pc) {
    for (int i = 0; i < kLongestInstruction; ++i) {
      opcode_ = next<uint8_t>();
      const bool is_rex = (opcode_ & 0xf0) == 0x40;
      if (!is_rex &&
          !is_one_of(opcode_, {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3}))
        break;
      rex_ = is_rex ? opcode_ : 0;
      half_width_ = half_width_ || opcode_ == 0x66;
      thread_local_ = thread_local_ || opcode_ == 0x64;
      odd_address_ = odd_address_ || opcode_ == 0x65 || opcode_ == 0x67;
    }
  }

  InstructionKind kind() const {
    if (opcode_ == 0x62) return InstructionKind::kAvx512;
    if (is_one_of(opcode_, {0xc4, 0xc5})) return InstructionKind::kAvx;
    if (is_one_of(opcode_, {0xc2, 0xc3})) return InstructionKind::kReturn;
    // hlt, cli, sti, int, and all forms of in and out
    if (is_one_of(opcode_, {0xf4, 0xfa, 0xfb, 0xcd}) ||
        is_one_of(opcode_ & 0xfc, {0x6c, 0xe4, 0xec}))
      return InstructionKind::kPrivileged;
    if (!is_one_of(opcode_, {0x0f, 0xf6, 0xf7})) return InstructionKind::kOther;
    const unsigned second = memory_.read<uint8_t>(at_);
    if (opcode_ != 0x0f)
      return (second & 0x30) == 0x30 ? InstructionKind::kDivision : InstructionKind::kOther;
    if (is_one_of(second, {0x0b, 0xb9})) return InstructionKind::kCompilerTrap;  // ud2, ud1
    // System tables, caches, control and model-specific registers, counters, and cpuid.
    const bool privileged = is_one_of(second, {0x00, 0x01, 0x06, 0x07, 0x08, 0x09, 0xa2}) ||
                            is_one_of(second & 0xfc, {0x20, 0x30});
    return privileged ? InstructionKind::kPrivileged : InstructionKind::kOther;
  }

  std::optional<uint64_t> divisor(const Registers& registers) {
    const unsigned operand = next<uint8_t>();
    const size_t size = operand_size();
    uint64_t value = 0;
    if (operand >> 6 != 3) {
      if (odd_address_) return std::nullopt;
      memory_.read(address(operand, registers),
                   std::as_writable_bytes(std::span(&value, 1)).first(size));
      return value;
    }
    const bool second_byte = size == 1 && rex_ == 0 && (operand & 4) != 0;  // ah, ch, dh, bh
    value = second_byte ? get(registers, operand & 3, 0) >> 8 : get(registers, operand, kHighBase);
    return value & (UINT64_MAX >> (64 - (8 * size)));
  }

 private:
  template <class T>
  T next() {
    return memory_.read<T>(std::exchange(at_, at_ + sizeof(T)));
  }

  size_t operand_size() const {
    if (opcode_ == 0xf6) return 1;
    if ((rex_ & kWide) != 0) return 8;
    return half_width_ ? 2 : 4;
  }

  uint64_t value_of(const Registers& registers, int number) const {
    const auto value = registers.get(number);
    if (!value) throw ReadError(at_, "a register is not known");
    return value->value();
  }

  // The register in the low three bits of `field`, or its upper twin if REX has the bit `high`.
  uint64_t get(const Registers& registers, unsigned field, unsigned high) const {
    return value_of(registers, kRegisters.at((field & 7) + ((rex_ & high) != 0 ? 8 : 0)));
  }

  // `operand` is the ModRM byte.
  Address address(unsigned operand, const Registers& registers) {
    const unsigned mode = operand >> 6;
    const bool has_index_byte = (operand & 7) == 4;
    const unsigned base = has_index_byte ? next<uint8_t>() : operand;
    uint64_t sum = thread_local_ ? value_of(registers, arch::kThreadPointer) : 0;
    if (has_index_byte && (((base >> 3) & 7) != 4 || (rex_ & kHighIndex) != 0))
      sum += get(registers, base >> 3, kHighIndex) << (base >> 6);
    const bool has_base = mode != 0 || (base & 7) != 5;
    if (has_base) sum += get(registers, base, kHighBase);
    if (mode == 1) sum += static_cast<uint64_t>(int64_t{next<int8_t>()});
    if (mode == 2 || !has_base) sum += static_cast<uint64_t>(int64_t{next<int32_t>()});
    if (!has_base && !has_index_byte) sum += at_.value();  // relative to the next instruction
    return Address(sum);
  }

  Memory& memory_;
  Address at_;
  unsigned opcode_ = 0;
  unsigned rex_ = 0;
  bool half_width_ = false;
  bool thread_local_ = false;
  bool odd_address_ = false;
};

}  // namespace

InstructionKind kind_of_instruction(Memory& memory, Address pc) try {
  return arch::kElfMachine == EM_X86_64 ? Decoder(memory, pc).kind() : InstructionKind::kOther;
} catch (const ReadError& error) {
  log::failure("read the faulting instruction", error);
  return InstructionKind::kOther;
}

std::optional<uint64_t> divisor_at(Memory& memory, const Registers& registers) try {
  if (kind_of_instruction(memory, registers.pc()) != InstructionKind::kDivision)
    return std::nullopt;
  return Decoder(memory, registers.pc()).divisor(registers);
} catch (const ReadError& error) {
  log::failure("read the divisor", error);
  return std::nullopt;
}

}  // namespace pyext::diagnose
