#include "platform/arch/x86_64_effects.h"

#include <elf.h>

#include <algorithm>
#include <array>

#include "platform/arch/disassembler.h"
#include "support/text.h"

namespace pyext::x86_64 {
namespace {

using Place = Effect::Place;

constexpr uint32_t bit_of(int number) {
  return uint32_t{1} << number;
}

// Whether an opcode with a VEX or EVEX prefix can write a general register: conversions, masks,
// extractions, and BMI.
bool leaves_vector_unit(int map, uint8_t opcode) {
  constexpr auto kOfFirstMap =
      std::to_array<uint8_t>({0x2c, 0x2d, 0x50, 0x78, 0x79, 0x7e, 0x93, 0xc5, 0xd7});
  if (map == 2) return opcode >= 0xf2;
  if (map == 3) return (opcode >= 0x14 && opcode <= 0x17) || opcode == 0xf0;
  return std::ranges::count(kOfFirstMap, opcode) > 0;
}

// Of a ModRM byte, with the SIB byte and the displacement that may follow it.
uint64_t operand_length(uint8_t modrm, uint8_t next) {
  const int mode = modrm >> 6;
  const bool has_sib = mode != 3 && (modrm & 7) == 4;
  const int base = (has_sib ? next : modrm) & 7;
  const uint64_t length = has_sib ? 2 : 1;
  if (mode == 1) return length + 1;
  return mode == 2 || (mode == 0 && base == 5) ? length + 4 : length;
}

// Hot kernels consist of vector instructions that are newer than Capstone, such as those of VNNI
// and AMX. Their lengths follow from their encoding alone. Nothing for any other instruction.
std::optional<Effect> vector_effect(Memory& memory, Address pc) {
  const auto byte = [&](uint64_t at) { return memory.try_read<uint8_t>(pc + at).value_or(0); };
  const uint8_t prefix = byte(0);
  if (prefix != 0xc5 && prefix != 0xc4 && prefix != 0x62) return std::nullopt;
  const int map = prefix == 0xc5 ? 1 : byte(1) & (prefix == 0xc4 ? 0x1f : 0x07);
  if (map == 0 || map == 4 || map > 6) return Effect{};  // 4 is APX, which can push and pop
  uint64_t length = 2;
  if (prefix != 0xc5) length = prefix == 0xc4 ? 3 : 4;
  const uint8_t opcode = byte(length++);
  if (map == 1 && opcode == 0x77) return Effect{Effect::Kind::kOther, pc + length};  // vzeroupper

  length += operand_length(byte(length), byte(length + 1));
  constexpr auto kWithImmediate =
      std::to_array<uint8_t>({0x70, 0x71, 0x72, 0x73, 0xc2, 0xc4, 0xc5, 0xc6});
  if (map == 3 || (map == 1 && std::ranges::count(kWithImmediate, opcode) > 0)) ++length;

  Effect effect{Effect::Kind::kOther, pc + length};
  if (!leaves_vector_unit(map, opcode)) return effect;
  const auto instruction = disassemble(EM_X86_64, memory, pc);
  if (!instruction) return Effect{};
  const size_t written = instruction->mnemonic == "mulx" ? 2 : 1;
  for (size_t i = 0; i < std::min(written, instruction->operands.size()); ++i) {
    const InstructionOperand& operand = instruction->operands[i];
    const auto number = number_of(operand.base);
    if (number && operand.kind == InstructionOperand::Kind::kRegister)
      effect.clobbers |= bit_of(*number);
  }
  return effect;
}

Place place_of(const InstructionOperand& operand, const Instruction& instruction) {
  const auto value = static_cast<uint64_t>(operand.value);
  if (operand.kind == InstructionOperand::Kind::kImmediate)
    return {Place::Kind::kConstant, -1, value};
  const bool is_whole = operand.size == kWord || instruction.mnemonic == "lea";
  if (!is_whole || !operand.index.empty() || !operand.segment.empty()) return {};
  if (operand.base == "rip") return {Place::Kind::kMemory, -1, instruction.end.value() + value};
  const auto number = number_of(operand.base);
  if (!number || !operand.base.starts_with('r')) return {};
  const bool in_register = operand.kind == InstructionOperand::Kind::kRegister;
  return {in_register ? Place::Kind::kRegister : Place::Kind::kMemory, *number, value};
}

Effect::Kind kind_of(const Instruction& instruction) {
  using enum Effect::Kind;
  using Entry = std::pair<std::string_view, Effect::Kind>;
  constexpr auto kKinds = std::to_array<Entry>({{"mov", kMove},
                                                {"movabs", kMove},
                                                {"lea", kLoadAddress},
                                                {"add", kAdd},
                                                {"sub", kSubtract},
                                                {"and", kAnd},
                                                {"push", kPush},
                                                {"pushfq", kPush},
                                                {"pop", kPop},
                                                {"popfq", kPop},
                                                {"leave", kLeave},
                                                {"call", kCall},
                                                {"jmp", kJump},
                                                {"ret", kReturn},
                                                {"int3", kStop},
                                                {"hlt", kStop},
                                                {"enter", kStop},
                                                {"ljmp", kStop},
                                                {"lcall", kStop}});
  constexpr auto kStops = std::to_array<std::string_view>({"ud", "retf", "iret"});
  const std::string& mnemonic = instruction.mnemonic;
  const auto* const found = std::ranges::find(kKinds, mnemonic, &Entry::first);
  if (found != kKinds.end()) return found->second;
  if (instruction.is_for_kernel || starts_with_any(mnemonic, kStops)) return kStop;
  return mnemonic.starts_with('j') || mnemonic.starts_with("loop") ? kBranch : kOther;
}

// The registers that an instruction may write without naming them.
uint32_t implied_writes(const Instruction& instruction) {
  constexpr auto kArithmetic = std::to_array<std::string_view>(
      {"mul", "div", "idiv", "cqo", "cdq", "cwd", "cbw", "rdtsc", "xgetbv", "cmpxchg", "lahf"});
  constexpr auto kStrings =
      std::to_array<std::string_view>({"movs", "stos", "lods", "scas", "cmps"});
  const std::string& mnemonic = instruction.mnemonic;
  const uint32_t results = bit_of(kRax) | bit_of(kRdx) | bit_of(kRcx);
  if (mnemonic == "cpuid") return results | bit_of(kRbx);
  if (mnemonic == "syscall") return results | bit_of(kR11);
  if (starts_with_any(mnemonic, kArithmetic) || mnemonic.starts_with("loop") ||
      (mnemonic == "imul" && instruction.operands.size() == 1))
    return results;
  const bool is_string = mnemonic.size() == 5 && starts_with_any(mnemonic, kStrings);
  return is_string ? results | bit_of(kRsi) | bit_of(kRdi) : 0;
}

}  // namespace

Effect effect_at(Memory& memory, Address pc) {
  using enum Effect::Kind;
  // Zeros are a valid instruction, but only padding has them.
  if (memory.try_read<uint16_t>(pc) == 0) return {};
  if (const auto effect = vector_effect(memory, pc)) return *effect;
  const auto instruction = disassemble(EM_X86_64, memory, pc);
  if (!instruction) return {};
  const std::vector<InstructionOperand>& operands = instruction->operands;
  const std::string& mnemonic = instruction->mnemonic;
  Effect effect{kind_of(*instruction), instruction->end};
  effect.clobbers = implied_writes(*instruction);
  if (operands.empty() || mnemonic == "cmp" || mnemonic == "test" || mnemonic == "bt" ||
      mnemonic == "nop" || mnemonic.starts_with("prefetch"))
    return effect;
  if (effect.kind == kPush || effect.kind >= kCall) {
    effect.from = place_of(operands[0], *instruction);
    return effect;
  }
  effect.to = place_of(operands[0], *instruction);
  if (operands.size() > 1) effect.from = place_of(operands[1], *instruction);
  const auto clobber = [&](const InstructionOperand& operand) {
    const auto number = number_of(operand.base);
    if (number && operand.kind == InstructionOperand::Kind::kRegister)
      effect.clobbers |= bit_of(*number);
  };
  if (effect.to.kind == Place::Kind::kUnknown) clobber(operands[0]);
  if (mnemonic == "xchg" || mnemonic == "xadd") clobber(operands.back());
  return effect;
}

bool X86::moves_stack_pointer(Memory& memory, AddressRange code) const {
  constexpr uint32_t kEndbr64 = 0xfa1e0ff3;
  const Address first = code.start + (memory.try_read<uint32_t>(code.start) == kEndbr64 ? 4U : 0U);
  const auto bytes = memory.try_read<std::array<uint8_t, 3>>(first);
  if (!bytes || first >= code.end) return false;
  const auto [a, b, c] = *bytes;
  const bool is_push = ((a == 0x41 ? b : a) & 0xf8) == 0x50;
  return is_push || (a == 0x48 && (b == 0x81 || b == 0x83) && c == 0xec);  // sub rsp, N
}

}  // namespace pyext::x86_64
