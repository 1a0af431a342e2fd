// pyext_disassembler.so: see platform/arch/disassembler.h.

#include <capstone/capstone.h>
#include <elf.h>

#include <memory>
#include <mutex>
#include <type_traits>

#include "platform/arch/disassembler.h"

namespace pyext {
namespace {

csh open_x86() {
  csh handle = 0;
  if (cs_open(CS_ARCH_X86, CS_MODE_64, &handle) != CS_ERR_OK) return 0;
  cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);
  return handle;
}

std::string register_name(csh handle, unsigned number) {
  return number == X86_REG_INVALID ? "" : cs_reg_name(handle, number);
}

InstructionOperand x86_operand(csh handle, const cs_x86_op& operand) {
  if (operand.type == X86_OP_REG)
    return {InstructionOperand::Kind::kRegister, operand.size, register_name(handle, operand.reg)};
  if (operand.type == X86_OP_IMM) return {.size = operand.size, .value = operand.imm};
  return {InstructionOperand::Kind::kMemory,
          operand.size,
          register_name(handle, operand.mem.base),
          register_name(handle, operand.mem.index),
          register_name(handle, operand.mem.segment),
          operand.mem.scale,
          operand.mem.disp};
}

Instruction x86_instruction(csh handle, const cs_insn& decoded) {
  Instruction instruction{cs_insn_name(handle, decoded.id),
                          {},
                          Address(decoded.address + decoded.size),
                          cs_insn_group(handle, &decoded, CS_GRP_PRIVILEGE)};
  const cs_x86& detail = decoded.detail->x86;
  for (const cs_x86_op& operand : std::span(detail.operands).first(detail.op_count))
    instruction.operands.push_back(x86_operand(handle, operand));
  return instruction;
}

}  // namespace
}  // namespace pyext

// Only C++ calls this. The C linkage gives dlsym a plain name.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wreturn-type-c-linkage"
#endif
extern "C" [[gnu::visibility("default")]] std::optional<pyext::Instruction> pyext_disassemble(
    uint16_t elf_machine, pyext::Bytes code, pyext::Address pc) {
  // A handle builds large tables at its first use, so there is one for good.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  static const csh handle = pyext::open_x86();
  if (elf_machine != EM_X86_64 || handle == 0) return std::nullopt;
  cs_insn* decoded = nullptr;
  if (cs_disasm(handle, reinterpret_cast<const uint8_t*>(code.data()), code.size(), pc.value(), 1,
                &decoded) != 1)
    return std::nullopt;
  const auto release = [](cs_insn* one) { cs_free(one, 1); };
  const std::unique_ptr<cs_insn, decltype(release)> owner(decoded);
  return pyext::x86_instruction(handle, *decoded);
}

static_assert(std::is_same_v<decltype(pyext_disassemble), pyext::DisassembleFunction>);
