#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "platform/elf/elf_file.h"
#include "platform/linux/user.h"

struct Dwarf;

namespace pyext {

struct SourceLocation {
  std::string inlined_function;  // demangled; empty for the function that holds the code
  std::string file;
  int line = 0;
};

// A source file, as the compiler saw it.
struct SourceFile {
  std::string path;
  bool optimised = false;  // known only where the compiler records its flags, as GCC does
  std::set<int> lines;     // that have code
};

// A row of the line table. Several can have one address, and the last of them describes its code.
struct LineRow {
  uint64_t address = 0;
  std::string_view file;  // as the compiler wrote it
  int line = 0;
  bool is_statement = false;  // a statement begins here
};

// The DWARF of one file. A compilation unit is read when an address first falls into it.
class DebugInfo {
 public:
  // Null if the file has no DWARF. `elf` must outlive the result. The DWARF may name other files
  // (.dwo files, and the supplement of dwz), which are opened as `user`.
  static std::unique_ptr<DebugInfo> open(const ElfFile& elf, const std::optional<User>& user);

  virtual ~DebugInfo() = default;

  // The inlined calls at a link-time address, innermost first, and then the function that holds
  // them. Empty if the DWARF does not cover the address.
  virtual std::vector<SourceLocation> locate(uint64_t address) = 0;

  // Those from `start` up to `end`, which lie in one function, in the order of their addresses.
  virtual std::vector<LineRow> rows(uint64_t start, uint64_t end) = 0;

  // Where the function that starts at `entry` has its arguments in place; `entry` if that is not
  // known.
  virtual uint64_t after_prologue(uint64_t entry) = 0;

  // The files that were compiled, without their lines.
  virtual std::vector<SourceFile> units() = 0;
  // The sources and headers whose paths end so, at a slash.
  virtual std::vector<SourceFile> files_named(std::string_view ending) = 0;
  // False if no file, function or variable can have this name. It parses nothing.
  virtual bool may_name(std::string_view name) = 0;

  virtual Dwarf* handle() = 0;
};

// Whether `ending` is the whole of `path`, or its last parts.
bool path_ends_with(std::string_view path, std::string_view ending);

}  // namespace pyext
