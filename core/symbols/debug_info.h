#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "elf/elf_file.h"

struct Dwarf;

namespace pyext {

struct SourceLocation {
  std::string inlined_function;  // demangled; empty for the function that holds the code
  std::string file;
  int line = 0;
};

// The DWARF of one file. A compilation unit is read when an address first falls into it.
class DebugInfo {
 public:
  // Null if the file has no DWARF. `elf` must outlive the result.
  static std::unique_ptr<DebugInfo> open(const ElfFile& elf);

  virtual ~DebugInfo() = default;

  // The inlined calls at a link-time address, innermost first, and then the function that holds
  // them. Empty if the DWARF does not cover the address.
  virtual std::vector<SourceLocation> locate(uint64_t address) = 0;

  virtual Dwarf* handle() = 0;
};

}  // namespace pyext
