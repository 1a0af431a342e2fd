#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "platform/elf/elf_file.h"

namespace pyext {

struct Symbol {
  std::string_view name;  // mangled; empty for no symbol
  uint64_t value = 0;
  uint64_t size = 0;
};

// A view of .symtab or .dynsym. Nothing is indexed: a large library has 440,000 symbols, and one
// pass over them costs less than sorting them would.
class SymbolTable {
 public:
  // `type` is SHT_SYMTAB or SHT_DYNSYM. The table is empty if the file has no such section.
  SymbolTable(const ElfFile& elf, uint32_t type);

  // This table, and then the symbols of `more`.
  SymbolTable joined_with(SymbolTable more) &&;

  size_t size() const { return symbols_.size() + (more_ ? more_->size() : 0); }
  bool empty() const { return size() == 0; }

  // A defined symbol, by the hash table where there is one.
  std::optional<Symbol> find(std::string_view name) const;

  // The same for a variable in .bss. That is far quicker if there is no such symbol.
  std::optional<Symbol> find_zeroed_variable(std::string_view name) const;

  // The defined functions and variables whose mangled names contain `text`.
  std::vector<Symbol> containing(std::string_view text) const;
  // The source files that the compiler named, which it does even without -g.
  std::vector<std::string_view> source_files() const;
  // The functions that it defines and whose st_other has this bit set.
  std::vector<std::string_view> functions_marked(uint8_t bit) const;

  // In one pass, sets `out[i]` to the function that holds `sorted_addresses[i]`, if any does.
  void functions_at(std::span<const uint64_t> sorted_addresses, std::span<Symbol> out) const;

 private:
  std::optional<Symbol> find_by_hash(std::string_view name) const;
  std::optional<Symbol> defined_as(const Elf64_Sym& symbol, std::string_view name) const;

  std::span<const Elf64_Sym> symbols_;
  Bytes names_;
  Bytes gnu_hash_;
  size_t bss_ = SHN_UNDEF;  // the number of that section
  std::shared_ptr<const SymbolTable> more_;
};

}  // namespace pyext
