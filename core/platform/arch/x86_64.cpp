#include "platform/arch/x86_64.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <utility>

#include "platform/arch/disassembler.h"

namespace pyext {
namespace x86_64 {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
     "r14", "r15", "rip", "fs_base"});
constexpr std::array kKernelSlots{10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16, 21};
constexpr auto kArguments = std::to_array<int>({kRdi, kRsi, kRdx, kRcx, kR8, kR9});
constexpr auto kSystemCallArguments = std::to_array<int>({kRdi, kRsi, kRdx, kR10, kR8, kR9});
constexpr auto kCalleeSaved = std::to_array<int>({kRbx, kRbp, kR12, kR13, kR14, kR15});

// The names of the low 32, 16 and 8 bits of each general register, and of its second byte.
constexpr std::array<std::array<std::string_view, 4>, kRip> kParts{{{"eax", "ax", "al", "ah"},
                                                                    {"edx", "dx", "dl", "dh"},
                                                                    {"ecx", "cx", "cl", "ch"},
                                                                    {"ebx", "bx", "bl", "bh"},
                                                                    {"esi", "si", "sil"},
                                                                    {"edi", "di", "dil"},
                                                                    {"ebp", "bp", "bpl"},
                                                                    {"esp", "sp", "spl"},
                                                                    {"r8d", "r8w", "r8b"},
                                                                    {"r9d", "r9w", "r9b"},
                                                                    {"r10d", "r10w", "r10b"},
                                                                    {"r11d", "r11w", "r11b"},
                                                                    {"r12d", "r12w", "r12b"},
                                                                    {"r13d", "r13w", "r13b"},
                                                                    {"r14d", "r14w", "r14b"},
                                                                    {"r15d", "r15w", "r15b"}}};

// These fault in a process, always or by a setting of the kernel, but not every release of Capstone
// counts them as the kernel's.
constexpr auto kRestricted = std::to_array<std::string_view>(
    {"int",  "in",    "insb",  "insw",   "insd",  "out",  "outsb", "outsw", "outsd", "rdmsr",
     "clts", "rdpmc", "rdtsc", "rdtscp", "cpuid", "sgdt", "sidt",  "sldt",  "smsw",  "str"});

std::optional<Instruction> decode(Memory& memory, Address pc) {
  return disassemble(EM_X86_64, memory, pc);
}

bool is_division(const Instruction& instruction) {
  return instruction.mnemonic == "div" || instruction.mnemonic == "idiv";
}

bool is_register(const Instruction& instruction, size_t position, std::string_view name) {
  return position < instruction.operands.size() &&
         instruction.operands[position].kind == InstructionOperand::Kind::kRegister &&
         instruction.operands[position].base == name;
}

uint64_t low_bytes(uint64_t value, size_t count) {
  return count >= kWord ? value : value & ((uint64_t{1} << (8 * count)) - 1);
}

// The result is not cut to the size of the part.
std::optional<uint64_t> value_of(std::string_view name, const Registers& registers) {
  const auto number = number_of(name);
  const auto whole = number ? registers.get(*number) : std::nullopt;
  if (!number || !whole) return std::nullopt;
  return whole->value() >> (name == kParts.at(static_cast<size_t>(*number)).back() ? 8 : 0);
}

// Nothing if it needs a register that is unknown, or has a 32-bit address.
std::optional<Address> address_of(const InstructionOperand& operand, const Instruction& instruction,
                                  const Registers& registers) {
  const auto term = [&](std::string_view name) -> std::optional<uint64_t> {
    if (name.empty() || name == "riz") return 0;
    if (name == "rip") return instruction.end.value();
    return std::ranges::count(kNames, name) > 0 ? value_of(name, registers) : std::nullopt;
  };
  const auto base = term(operand.base);
  const auto index = term(operand.index);
  const auto segment = operand.segment == "fs" ? registers.thread_pointer() : Address();
  if (!base || !index || !segment || operand.segment == "gs") return std::nullopt;
  return *segment + *base + (*index * static_cast<uint64_t>(operand.scale)) +
         static_cast<uint64_t>(operand.value);
}

std::optional<Address> branch_target(Memory& memory, const Instruction& branch,
                                     const Registers& known) {
  if (branch.operands.size() != 1) return std::nullopt;
  const InstructionOperand& operand = branch.operands[0];
  if (operand.kind == InstructionOperand::Kind::kImmediate)
    return Address(static_cast<uint64_t>(operand.value));
  if (operand.kind == InstructionOperand::Kind::kRegister) {
    const auto value = value_of(operand.base, known);
    return value ? std::optional(Address(*value)) : std::nullopt;
  }
  const auto slot = address_of(operand, branch, known);
  return slot ? memory.try_read<Address>(*slot) : std::nullopt;
}

// The linker's stub for an imported function only jumps on, through a table.
std::optional<Address> final_target(Memory& memory, const Instruction& branch,
                                    const Registers& known) {
  const auto target = branch_target(memory, branch, known);
  if (!target || branch.operands[0].kind != InstructionOperand::Kind::kImmediate) return target;
  auto first = decode(memory, *target);
  if (first && first->mnemonic == "endbr64") first = decode(memory, first->end);
  const bool is_stub = first && first->mnemonic == "jmp" && !first->operands.empty() &&
                       first->operands[0].base == "rip";
  return is_stub ? branch_target(memory, *first, known) : target;
}

// No disassembler can read backwards. But decoding soon falls into step wherever it starts, so the
// longest run of instructions that ends at `end` has the right ones at its end.
std::vector<Instruction> instructions_before(Memory& memory, Address end) {
  constexpr uint64_t kLongestRun = 64;
  std::vector<Instruction> run;
  for (uint64_t length = kLongestRun; length > 0; --length) {
    run.clear();
    for (Address at = end - length; at < end; at = run.back().end) {
      auto instruction = decode(memory, at);
      if (!instruction) break;
      run.push_back(std::move(*instruction));
    }
    if (!run.empty() && run.back().end == end) return run;
  }
  return {};
}

// What the instruction puts into its first operand, if that follows from `known`.
std::optional<Address> value_loaded(const Instruction& instruction, const Registers& known) {
  if (instruction.operands.size() != 2 || instruction.operands[0].size < sizeof(uint32_t))
    return std::nullopt;
  const InstructionOperand& source = instruction.operands[1];
  if (instruction.mnemonic == "lea") return address_of(source, instruction, known);
  if (instruction.mnemonic != "mov" || source.kind == InstructionOperand::Kind::kMemory)
    return std::nullopt;
  const auto value = source.kind == InstructionOperand::Kind::kImmediate
                         ? static_cast<uint64_t>(source.value)
                         : value_of(source.base, known);
  return value ? std::optional(Address(*value)) : std::nullopt;
}

bool sets_up_frame(const Instruction& instruction) {
  const std::string& mnemonic = instruction.mnemonic;
  return mnemonic == "endbr64" || mnemonic == "push" ||
         (mnemonic == "sub" && is_register(instruction, 0, "rsp")) ||
         (mnemonic == "mov" && is_register(instruction, 0, "rbp") &&
          is_register(instruction, 1, "rsp"));
}

}  // namespace

std::optional<int> number_of(std::string_view name) {
  for (size_t number = 0; number < kParts.size() && !name.empty(); ++number) {
    if (name == kNames.at(number) || std::ranges::count(kParts.at(number), name) > 0)
      return static_cast<int>(number);
  }
  return std::nullopt;
}

X86::X86()
    : Architecture("x86-64", EM_X86_64,
                   {.names = kNames,
                    .kernel_slots = kKernelSlots,
                    .program_counter = kRip,
                    .stack_pointer = kRsp,
                    .frame_pointer = kRbp,
                    .thread_pointer = kFsBase},
                   {.arguments = kArguments,
                    .system_call_arguments = kSystemCallArguments,
                    .callee_saved = kCalleeSaved,
                    .red_zone = 128,
                    .thread_pointer_is_pthread = true,
                    .thread_vector_offset = kWord,
                    .breakpoint = "\xcc",
                    .scratch_register = "rax",
                    .scratch_jump = "\xff\xe0",
                    .system_call = "\x0f\x05",
                    .system_call_number = kRax,
                    .entry_code_size = 43,
                    .arguments_are_read = true,
                    .watchpoints = 4}) {}

// No disassembler can read backwards, so this and the next method match opcodes.
bool X86::follows_call(Memory& memory, Address address) const {
  // Generated code may have a call in the first bytes of its mapping.
  const auto byte = [&](size_t back) {
    return memory.try_read<uint8_t>(address - back).value_or(0);
  };
  if (byte(5) == 0xe8) return true;
  // An indirect call is 0xff, a ModRM byte with 2 in its middle field, and up to 5 more bytes.
  constexpr std::array<size_t, 5> kLengths{2, 3, 4, 6, 7};
  return std::ranges::any_of(kLengths, [&](size_t length) {
    return byte(length) == 0xff && (byte(length - 1) & 0x38) == 0x10;
  });
}

bool X86::is_at_system_call(Memory& memory, Address pc) const {
  constexpr std::array<uint8_t, 2> kSyscall{0x0f, 0x05};
  return memory.try_read<std::array<uint8_t, 2>>(pc - kSyscall.size()) == kSyscall;
}

InstructionKind X86::kind_of_instruction(Memory& memory, Address pc) const {
  const auto instruction = decode(memory, pc);
  if (!instruction) return InstructionKind::kOther;
  const std::string& mnemonic = instruction->mnemonic;
  if (mnemonic == "ret") return InstructionKind::kReturn;
  if (mnemonic.starts_with("ud")) return InstructionKind::kCompilerTrap;
  if (is_division(*instruction)) return InstructionKind::kDivision;
  const bool privileged =
      instruction->is_for_kernel || std::ranges::count(kRestricted, mnemonic) > 0;
  return privileged ? InstructionKind::kPrivileged : InstructionKind::kOther;
}

// An instruction that is too new for the processor may be too new for Capstone as well. So this
// goes by the byte that introduces the encoding.
std::string_view X86::extension_at(Memory& memory, Address pc) const {
  constexpr uint64_t kMostPrefixes = 4;
  constexpr std::array<uint8_t, 7> kPrefixes{0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x67};
  for (uint64_t at = 0; at <= kMostPrefixes; ++at) {
    const uint8_t byte = memory.try_read<uint8_t>(pc + at).value_or(0);
    if (byte == 0x62) return "AVX-512";
    if (byte == 0xc4 || byte == 0xc5) return "AVX or AMX";
    if (std::ranges::count(kPrefixes, byte) == 0) break;
  }
  return {};
}

std::optional<uint64_t> X86::divisor(Memory& memory, const Registers& thread) const {
  const auto instruction = decode(memory, thread.pc());
  if (!instruction || !is_division(*instruction) || instruction->operands.empty())
    return std::nullopt;
  const InstructionOperand& operand = instruction->operands.back();
  if (operand.kind == InstructionOperand::Kind::kRegister) {
    const auto value = value_of(operand.base, thread);
    return value ? std::optional(low_bytes(*value, operand.size)) : std::nullopt;
  }
  const auto address = address_of(operand, *instruction, thread);
  uint64_t value = 0;
  const auto bytes = std::as_writable_bytes(std::span(&value, 1));
  if (!address || !memory.try_read(*address, bytes.first(std::min(operand.size, bytes.size()))))
    return std::nullopt;
  return value;
}

std::vector<MemoryAccess> X86::accesses(Memory& memory, const Registers& thread) const {
  const auto instruction = decode(memory, thread.pc());
  if (!instruction) return {};
  const std::string& mnemonic = instruction->mnemonic;
  if (mnemonic == "lea" || mnemonic == "nop" || mnemonic.starts_with("prefetch")) return {};
  std::vector<MemoryAccess> found;
  for (const InstructionOperand& operand : instruction->operands) {
    if (operand.kind != InstructionOperand::Kind::kMemory) continue;
    if (const auto address = address_of(operand, *instruction, thread))
      found.push_back({*address, Address(value_of(operand.base, thread).value_or(0))});
  }
  if (mnemonic == "push" || mnemonic == "call") found.push_back({thread.sp() - kWord, thread.sp()});
  return found;
}

Registers X86::registers_at_call(Memory& memory, Address return_address, Address sp) const {
  Registers known(*this);
  for (const Instruction& instruction : instructions_before(memory, return_address)) {
    const std::string& mnemonic = instruction.mnemonic;
    if (instruction.end == return_address) break;
    known.set_sp(sp);
    if (mnemonic == "jmp" || mnemonic == "ret") known = Registers(*this);
    if (mnemonic == "call") known = known.callee_saved();
    if (instruction.operands.empty() ||
        instruction.operands[0].kind != InstructionOperand::Kind::kRegister)
      continue;
    const auto number = number_of(instruction.operands[0].base);
    if (!number || mnemonic == "push" || mnemonic == "test" || mnemonic == "cmp") continue;
    if (const auto value = value_loaded(instruction, known)) {
      known.set(*number, *value);
    } else {
      known.forget(*number);
    }
  }
  return known;
}

std::optional<Address> X86::call_target(Memory& memory, Address return_address) const {
  const std::vector<Instruction> before = instructions_before(memory, return_address);
  if (before.empty() || before.back().mnemonic != "call") return std::nullopt;
  return final_target(memory, before.back(), Registers(*this));
}

Flow X86::flow_at(Memory& memory, const Registers& thread) const {
  const auto instruction = decode(memory, thread.pc());
  if (!instruction) return {};
  const std::string& name = instruction->mnemonic;
  Flow flow{Flow::Kind::kNext, instruction->end};
  if (name == "ret") flow.kind = Flow::Kind::kReturn;
  if (name == "ud2" || name == "hlt" || name == "int3") flow.kind = Flow::Kind::kStop;
  if (name == "call" || name.starts_with('j') || name.starts_with("loop")) {
    flow.kind = name == "jmp" ? Flow::Kind::kJump : Flow::Kind::kBranch;
    if (name == "call") flow.kind = Flow::Kind::kCall;
    flow.target = final_target(memory, *instruction, thread).value_or(Address());
  } else if ((name == "lea" || name == "mov") && instruction->operands.size() == 2 &&
             instruction->operands[1].base == "rip") {
    const Address place =
        address_of(instruction->operands[1], *instruction, thread).value_or(Address());
    flow.loaded = name == "lea" ? place : memory.try_read<Address>(place).value_or(Address());
  }
  return flow;
}

std::optional<uint64_t> X86::getter_result(Memory& memory, Address function, Address object) const {
  auto load = decode(memory, function);
  if (load && load->mnemonic == "endbr64") load = decode(memory, load->end);
  if (!load || !is_register(*load, 0, "rax") || load->operands.size() != 2 ||
      load->operands[1].kind != InstructionOperand::Kind::kMemory ||
      kind_of_instruction(memory, load->end) != InstructionKind::kReturn)
    return std::nullopt;
  Registers at_entry(*this);
  at_entry.set(kRdi, object);
  const auto address = address_of(load->operands[1], *load, at_entry);
  if (address && load->mnemonic == "lea") return address->value();
  return address && load->mnemonic == "mov" ? memory.try_read<uint64_t>(*address) : std::nullopt;
}

// Compilers put the main path first, so this reads on to the first exit.
std::optional<uint64_t> X86::deleted_size(Memory& memory, Address destructor) const {
  constexpr int kMostInstructions = 4000;
  std::optional<uint64_t> size;          // the second argument of the next call
  std::optional<uint64_t> at_last_call;  // and that of the last
  bool is_leaving = true;                // nothing is on the stack
  auto instruction = decode(memory, destructor);
  for (int i = 0; instruction && i < kMostInstructions; ++i) {
    const std::string& name = instruction->mnemonic;
    if (name == "ret") return at_last_call;
    if (name == "jmp" && is_leaving) return size;
    if (name == "call") {
      at_last_call = std::exchange(size, std::nullopt);
    } else if (is_register(*instruction, 0, "esi") || is_register(*instruction, 0, "rsi")) {
      const InstructionOperand& source = instruction->operands.back();
      size.reset();
      if (name == "mov" && source.kind == InstructionOperand::Kind::kImmediate) size = source.value;
    } else if (name == "push" || name == "pop" || name == "leave" ||
               is_register(*instruction, 0, "rsp")) {
      is_leaving = name != "push" && name != "sub";
    }
    instruction = decode(memory, instruction->end);
  }
  return std::nullopt;
}

bool X86::is_only_prologue(Memory& memory, Address entry, Address pc) const {
  constexpr int64_t kLongestPrologue = 32;
  if (pc < entry || pc - entry > kLongestPrologue) return false;
  while (entry < pc) {
    const auto instruction = decode(memory, entry);
    if (!instruction || !sets_up_frame(*instruction)) return false;
    entry = instruction->end;
  }
  return entry == pc;
}

// This looks at every byte of a library's code, which would take a disassembler minutes. So it
// matches the opcode of `lea REGISTER, [rip + distance]`.
void X86::for_each_address_load(Bytes code, uint64_t start, const VisitAddressLoad& visit) const {
  constexpr size_t kOpcodeSize = 3;
  constexpr size_t kLength = kOpcodeSize + sizeof(int32_t);
  for (size_t offset = 0; offset + kLength <= code.size(); ++offset) {
    const auto byte = [&](size_t i) { return std::to_integer<uint8_t>(code[offset + i]); };
    if ((byte(0) & 0xfb) != 0x48 || byte(1) != 0x8d || (byte(2) & 0xc7) != 0x05) continue;
    const auto distance = Cursor(code.subspan(offset + kOpcodeSize), "code").read<int32_t>();
    visit(offset, start + offset + kLength + static_cast<uint64_t>(int64_t{distance}));
  }
}

}  // namespace x86_64

const Architecture& x86_64_architecture() {
  static const x86_64::X86 kArchitecture;
  return kArchitecture;
}

}  // namespace pyext
