#include "platform/arch/aarch64.h"

#include <elf.h>

#include <array>
#include <utility>

namespace pyext {
namespace aarch64 {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",   "x10", "x11",
     "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",  "x22", "x23",
     "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc",  "tpidr"});
// The kernel gives the thread pointer separately, as NT_ARM_TLS.
constexpr std::array kKernelSlots{0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11,
                                  12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
                                  24, 25, 26, 27, 28, 29, 30, 31, 32, -1};
constexpr std::array kArguments{0, 1, 2, 3, 4, 5, 6, 7};
constexpr std::array kSystemCallArguments{0, 1, 2, 3, 4, 5};
constexpr std::array kCalleeSaved{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30};

constexpr uint32_t kSvc = 0xd4000001;  // svc #0
constexpr uint32_t kRet = 0xd65f03c0;

// Such as `nop` and the landing pad `bti c`.
bool is_hint(Code code) {
  return code.is(0xd503201f, 0xfffff01f);
}

// The page that `adrp` at `pc` loads.
Address page_loaded(Code adrp, Address pc) {
  constexpr unsigned kPageBits = 12;
  constexpr unsigned kUnusedBits = 64 - 21;
  const uint64_t pages = (uint64_t{adrp.field(5, 19)} << 2) | adrp.field(29, 2);
  const auto distance = static_cast<int64_t>(pages << kUnusedBits) >> (kUnusedBits - kPageBits);
  return Address((pc.value() >> kPageBits << kPageBits) + static_cast<uint64_t>(distance));
}

}  // namespace

Aarch64::Aarch64()
    : Architecture("aarch64", EM_AARCH64,
                   {.names = kNames,
                    .kernel_slots = kKernelSlots,
                    .program_counter = kPc,
                    .stack_pointer = kSp,
                    .frame_pointer = kFramePointer,
                    .thread_pointer = kThreadPointer,
                    .link_register = kLink},
                   {.arguments = kArguments,
                    .system_call_arguments = kSystemCallArguments,
                    .callee_saved = kCalleeSaved,
                    .signs_return_addresses = true,
                    .compiler_trap_is_breakpoint = true,
                    .breakpoint = {"\0\0\x20\xd4", kInstructionSize},
                    .scratch_register = "x17",
                    .scratch_jump = "\x20\x02\x1f\xd6",
                    .system_call = {"\x01\0\0\xd4", kInstructionSize},
                    .system_call_number = 8,
                    .entry_code_size = 72}) {}

bool Aarch64::follows_call(Memory& memory, Address address) const {
  const Code code(memory, address - kInstructionSize);
  const bool is_bl = code.is(0x94000000, 0xfc000000);
  const bool is_blr = code.is(0xd63f0000, 0xfeff0000);  // with or without authentication
  return is_bl || is_blr;
}

// Before it stops a thread, the kernel moves the pc back to the call, so as to restart that. The pc
// in /proc/PID/syscall is still the one after it.
bool Aarch64::is_at_system_call(Memory& memory, Address pc) const {
  return Code(memory, pc).is(kSvc) || Code(memory, pc - kInstructionSize).is(kSvc);
}

bool Aarch64::is_signal_trampoline(Memory& memory, Address pc) const {
  constexpr uint32_t kLoadSigreturn = 0xd2801168;  // mov x8, #SYS_rt_sigreturn
  return Code(memory, pc).is(kLoadSigreturn) && Code(memory, pc + kInstructionSize).is(kSvc);
}

InstructionKind Aarch64::kind_of_instruction(Memory& memory, Address pc) const {
  const Code code(memory, pc);
  // `brk #0` is a debugger's breakpoint. Compilers use other numbers.
  if (code.is(0xd4200000, 0xffe0001f) && code.field(5, 16) != 0)
    return InstructionKind::kCompilerTrap;
  if (code.is(kRet)) return InstructionKind::kReturn;
  // autiasp and autibsp; retaa and retab.
  if (code.is(0xd50323bf, 0xffffffbf) || code.is(0xd65f0bff, 0xfffffbff))
    return InstructionKind::kReturnCheck;
  return InstructionKind::kOther;
}

// By the bits that select a group of encodings.
std::string_view Aarch64::extension_at(Memory& memory, Address pc) const {
  const Code code(memory, pc);
  if (code.is(0x04000000, 0x1e000000)) return "SVE";
  return code.is(0x80000000, 0x9e000000) ? "SME" : "";
}

// It follows `adrp`, `add` and `mov`. Any other instruction may change the register in its first
// field.
Registers Aarch64::registers_at_call(Memory& memory, Address return_address, Address sp) const {
  constexpr uint64_t kInstructions = 16;
  const Address call = return_address - kInstructionSize;
  Registers known(*this);
  for (Address pc = call - (kInstructions * kInstructionSize); pc < call;
       pc = pc + kInstructionSize) {
    const Code code(memory, pc);
    known.set_sp(sp);
    std::optional<Address> value;
    if (code.is(0x90000000, 0x9f000000)) value = page_loaded(code, pc);
    if (const auto base = known.get(code.base()); base && code.is(0x91000000, 0xffc00000))
      value = *base + code.field(10, 12);
    if (code.is(0xaa0003e0, 0xffe0ffe0) && code.index() != kSp) value = known.get(code.index());
    if (value) {
      known.set(code.destination(), *value);
    } else if (code.is(0x94000000, 0xfc000000) || code.is(0xd63f0000, 0xfffffc1f)) {  // bl, blr
      known = known.callee_saved();
    } else if (code.is(0x14000000, 0xfc000000) || code.is(kRet)) {
      known = Registers(*this);
    } else {
      known.forget(code.destination());
    }
  }
  return known;
}

std::optional<uint64_t> Aarch64::getter_result(Memory& memory, Address function,
                                               Address object) const {
  if (is_hint(Code(memory, function))) function = function + kInstructionSize;
  const Code first(memory, function);
  const Code second(memory, function + kInstructionSize);
  const Code third(memory, function + (2 * kInstructionSize));
  // ldr x0, [x0, #offset]
  if (first.is(0xf9400000, 0xffc003ff) && second.is(kRet))
    return memory.try_read<uint64_t>(object + (first.field(10, 12) * kWord));
  // adrp x0, page; add x0, x0, #offset
  if (first.is(0x90000000, 0x9f00001f) && second.is(0x91000000, 0xffc003ff) && third.is(kRet))
    return (page_loaded(first, function) + second.field(10, 12)).value();
  return std::nullopt;
}

// Compilers put the main path first, so this reads on to the first exit.
std::optional<uint64_t> Aarch64::deleted_size(Memory& memory, Address destructor) const {
  constexpr uint64_t kMostInstructions = 4000;
  std::optional<uint64_t> size;          // the second argument of the next call
  std::optional<uint64_t> at_last_call;  // and that of the last
  bool is_leaving = true;                // the link register holds the return address
  for (uint64_t i = 0; i < kMostInstructions; ++i) {
    const Code code(memory, destructor + (i * kInstructionSize));
    if (code.is(kRet)) return at_last_call;
    if (code.is(0x14000000, 0xfc000000) && is_leaving) return size;  // b
    if (code.is(0x52800001, 0x7fe0001f)) {                           // mov x1 or w1, #size
      size = code.field(5, 16);
    } else if (follows_call(memory, destructor + ((i + 1) * kInstructionSize))) {
      at_last_call = std::exchange(size, std::nullopt);
    } else if (code.is(0xa8007bfd, 0xfe007fff)) {  // stp or ldp x29, x30, [sp]
      is_leaving = code.field(22, 1) != 0;
    } else if (code.destination() == 1) {
      size.reset();
    }
  }
  return std::nullopt;
}

}  // namespace aarch64

const Architecture& aarch64_architecture() {
  static const aarch64::Aarch64 kArchitecture;
  return kArchitecture;
}

}  // namespace pyext
