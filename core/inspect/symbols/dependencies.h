#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "inspect/symbols/process.h"

// Which libraries a library needs, and which ones offer a symbol.
namespace pyext {

// The loaded libraries that export `symbol`. This opens the file of every library.
std::vector<Library*> libraries_exporting(Process& process, std::string_view symbol);

// A library that the target names but need not have loaded. Nothing if it is no ELF file.
std::optional<ElfFile> open_library(Process& process, const std::string& path);

// Where the loader would look for what `library` needs, in its order. The loader's cache is not
// read: the usual folders of the system stand in for it.
std::vector<std::string> search_folders(Process& process, const ElfFile& library,
                                        const std::string& path);

struct NeededFile {
  std::string path;
  ElfFile elf;
};

// What the library at `path` needs, directly or not, and the process has not loaded. After a
// failed dlopen these are the files that the loader has unloaded again.
std::vector<NeededFile> unloaded_dependencies(Process& process, const std::string& path);

}  // namespace pyext
