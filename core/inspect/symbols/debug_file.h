#pragma once

#include <memory>
#include <string>

#include "platform/elf/elf_file.h"

namespace pyext {

class TargetFiles;

// The separate debug file of `elf`, which the target calls `path`, found by build id or by
// .gnu_debuglink and checked against it. Null if there is none. Never asks a debuginfod server.
std::unique_ptr<ElfFile> find_debug_file(const ElfFile& elf, const std::string& path,
                                         TargetFiles& files);

// The MiniDebugInfo of `elf`: a packed ELF file within it, with the symbols of the functions that
// it does not export. Fedora and RHEL add that to each library that they strip. Null if there is
// none.
std::unique_ptr<ElfFile> unpack_mini_debug_info(const ElfFile& elf);

}  // namespace pyext
