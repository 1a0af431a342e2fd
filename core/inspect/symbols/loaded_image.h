#pragma once

#include "platform/elf/elf_file.h"
#include "platform/memory/memory_source.h"

namespace pyext {

// Stands in for the file of a loaded library that was deleted, replaced or left on another machine.
//
// The loader maps a library's exported symbols, unwind tables and build id, but not its table of
// sections. This copies those parts from memory, and describes them with sections of the usual
// names. A part that the memory lacks is left out; a core has little more than the build id.
//
// `start` is the address of the library's ELF header. Throws an Error if there is none. The target
// chooses the sizes, so this copies at most `room` bytes, and takes what it has copied off that.
ElfFile elf_from_memory(MemorySource& memory, Address start, std::string name, uint64_t& room);

}  // namespace pyext
