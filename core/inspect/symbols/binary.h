#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "inspect/symbols/debug_file.h"
#include "inspect/symbols/debug_info.h"
#include "inspect/symbols/packed_dwarf.h"
#include "inspect/symbols/symbol_table.h"
#include "inspect/target/answers.h"
#include "platform/elf/elf_file.h"
#include "platform/linux/user.h"

namespace pyext {

Answer to_answer(const Symbol& symbol);
void from_answer(const Answer& answer, Symbol& symbol);
Answer to_answer(const std::vector<SourceLocation>& locations);
void from_answer(const Answer& answer, std::vector<SourceLocation>& locations);

// A program or library on disk, with its separate debug file. Addresses are link-time ones, so it
// can outlive a stop, or a process.
class Binary {
 public:
  // Files that its DWARF names are opened as `user`.
  explicit Binary(ElfFile elf, std::optional<User> user = std::nullopt)
      : elf_(std::move(elf)), user_(std::move(user)) {}

  // That of a snapshot, whose sections have no content.
  Binary(ElfFile headers, Answers saved) : elf_(std::move(headers)), answers_(std::move(saved)) {}

  const ElfFile& elf() const { return elf_; }
  // What a stack needs of the sections' content must be read through here.
  Answers& answers() const { return answers_; }

  // By hash table: cheap enough to ask of every library.
  std::optional<Symbol> find_exported(std::string_view name) const;
  // Local symbols too, at the cost of a pass over the table.
  std::optional<Symbol> find(std::string_view name) const;
  // See SymbolTable::find_zeroed_variable.
  std::optional<Symbol> find_zeroed_variable(std::string_view name) const;

  // The function that holds each address; one with no name where none does.
  std::vector<Symbol> functions_at(std::span<const uint64_t> sorted_addresses);

  // The same among the exported functions, which are far fewer.
  std::vector<Symbol> exported_functions_at(std::span<const uint64_t> sorted_addresses) const;
  // See DebugInfo::locate.
  std::vector<SourceLocation> locate(uint64_t address);

  // .symtab, here or in the debug file, or else .dynsym with any MiniDebugInfo.
  SymbolTable fullest_table() const;
  // The file that has the DWARF, which is not read for this; null if there is none.
  const ElfFile* dwarf_file() const;

  bool is_stripped() const;
  // Whether it is a build of the same library: it imports and exports mostly the same.
  bool resembles(const Binary& other) const;

  // Null if there is no DWARF.
  DebugInfo* debug_info();
  // If the DWARF is compressed, begins to unpack it on another thread. Returns whether that is
  // under way.
  bool unpack_debug_info_soon();

  // Looks for the separate debug file, unless the binary needs none or it has been looked for.
  void look_for_debug_file(const std::string& path, TargetFiles& files);

 private:
  bool has_own_dwarf() const;

  ElfFile elf_;
  std::optional<User> user_;
  mutable Answers answers_;
  std::optional<std::unique_ptr<ElfFile>> debug_file_;
  mutable std::optional<std::unique_ptr<ElfFile>> mini_debug_info_;  // unpacked at first use
  std::unique_ptr<PackedDwarf> packed_dwarf_;
  std::optional<std::unique_ptr<DebugInfo>> debug_info_;
  std::map<uint64_t, Symbol> functions_;
  mutable std::map<uint64_t, Symbol> exported_functions_;
};

// Keeps what was learned about files from one stop to the next.
class BinaryCache {
 public:
  // Throws an Error if it is no ELF file. Each user gets a Binary of their own, as one may read a
  // debug file that another may not.
  std::shared_ptr<Binary> open(File file, const std::optional<User>& user = std::nullopt);

  // A file of this machine, with its debug file. Null if it is no ELF file.
  std::shared_ptr<Binary> try_open(const std::string& path);

  // Closes files that have been deleted, as each rebuild of a library leaves one.
  void drop_deleted();

 private:
  std::map<std::pair<FileId, std::optional<User>>, std::shared_ptr<Binary>> binaries_;
};

}  // namespace pyext
