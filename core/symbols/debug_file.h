#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "elf/elf_file.h"

namespace pyext {

// Maps a path of the target to the paths at which that file may be on this machine.
using Locator = std::function<std::vector<std::string>(const std::string&)>;

// The separate debug file of `elf`, which the target calls `path`, found by build id or by
// .gnu_debuglink and checked against it. Null if there is none. Never asks a debuginfod server.
std::unique_ptr<ElfFile> find_debug_file(const ElfFile& elf, const std::string& path,
                                         const Locator& locate);

}  // namespace pyext
