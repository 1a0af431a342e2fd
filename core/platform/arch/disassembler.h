#pragma once

// Decodes single instructions with Capstone, for the files of the architectures.
//
// Capstone takes longer to load than a whole `pyext dump` takes, and few reports need it. So it is
// linked only into pyext_disassembler.so (capstone/plugin.cpp), which the first decoding loads.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "platform/elf/cursor.h"
#include "platform/memory/memory.h"

namespace pyext {

// Registers have the names that the assembler gives them. An empty name stands for none.
struct InstructionOperand {
  enum class Kind : uint8_t { kRegister, kImmediate, kMemory };

  Kind kind = Kind::kImmediate;
  size_t size = 0;   // in bytes
  std::string base;  // the register itself, or the base of the address
  std::string index;
  std::string segment;
  int scale = 1;      // of the index
  int64_t value = 0;  // the immediate, or the displacement of the address
};

struct Instruction {
  std::string mnemonic;                      // without prefixes
  std::vector<InstructionOperand> operands;  // the destination first
  Address end;                               // of the instruction, and so the start of the next one
  bool is_for_kernel = false;                // as far as Capstone knows
};

// Nothing if the code at `pc` cannot be read or decoded.
std::optional<Instruction> disassemble(uint16_t elf_machine, Memory& memory, Address pc);

// The type of the plugin's one function, pyext_disassemble.
using DisassembleFunction = std::optional<Instruction>(uint16_t elf_machine, Bytes code,
                                                       Address pc);

}  // namespace pyext
