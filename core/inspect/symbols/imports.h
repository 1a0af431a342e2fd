#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "inspect/symbols/process.h"
#include "platform/elf/elf_file.h"

namespace pyext {

// A word that the loader fills with the address of another library's function, as in the GOT.
struct ImportSlot {
  size_t symbol = 0;     // a position among those that were asked for
  uint64_t address = 0;  // at link time
};

std::vector<ImportSlot> import_slots(const ElfFile& elf, std::span<const std::string_view> symbols);

// Until the first call of a function that is bound lazily, the library's table leads back into its
// own stubs. Returns the function for such an address, and any other address as it is.
Address past_lazy_binding(Process& process, Address target);

}  // namespace pyext
