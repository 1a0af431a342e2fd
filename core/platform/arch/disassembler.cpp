#include "platform/arch/disassembler.h"

#include "support/log.h"
#include "support/plugin.h"

namespace pyext {

std::optional<Instruction> disassemble(uint16_t elf_machine, Memory& memory, Address pc) try {
  constexpr size_t kLongestInstruction = 15;
  static auto* const kDisassemble =
      load_plugin<DisassembleFunction>("pyext_disassembler.so", "pyext_disassemble", "Capstone");
  // An instruction may be the last thing before memory that is not there.
  std::vector<std::byte> code(kLongestInstruction);
  if (!memory.try_read(pc, code)) code.clear();
  while (code.size() < kLongestInstruction) {
    const auto next = memory.try_read<std::byte>(pc + code.size());
    if (!next) break;
    code.push_back(*next);
  }
  auto instruction = kDisassemble(elf_machine, code, pc);
  if (!instruction) log::debug("found no instruction that Capstone knows at {}", hex(pc));
  return instruction;
} catch (const Error& error) {
  log::failure("decode an instruction", error);
  return std::nullopt;
}

}  // namespace pyext
