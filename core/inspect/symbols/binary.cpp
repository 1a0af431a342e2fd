#include "inspect/symbols/binary.h"

#include <algorithm>
#include <set>

#include "inspect/target/target_files.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {

std::optional<Symbol> Binary::find_exported(std::string_view name) const {
  return SymbolTable(elf_, SHT_DYNSYM).find(name);
}

std::optional<Symbol> Binary::find(std::string_view name) const {
  if (auto symbol = find_exported(name)) return symbol;
  return fullest_table().find(name);
}

SymbolTable Binary::fullest_table() const {
  SymbolTable table(elf_, SHT_SYMTAB);
  if (table.empty() && debug_file_ && *debug_file_) table = SymbolTable(**debug_file_, SHT_SYMTAB);
  if (!table.empty()) return table;
  if (!mini_debug_info_) mini_debug_info_ = unpack_mini_debug_info(elf_);
  table = SymbolTable(elf_, SHT_DYNSYM);
  if (!*mini_debug_info_) return table;
  return std::move(table).joined_with({**mini_debug_info_, SHT_SYMTAB});
}

std::vector<Symbol> Binary::functions_at(std::span<const uint64_t> sorted_addresses) {
  std::vector<uint64_t> unknown;
  for (const uint64_t address : sorted_addresses) {
    if (!functions_.contains(address)) unknown.push_back(address);
  }
  std::vector<Symbol> found(unknown.size());
  fullest_table().functions_at(unknown, found);
  for (size_t i = 0; i < unknown.size(); ++i) functions_[unknown[i]] = found[i];

  std::vector<Symbol> symbols;
  symbols.reserve(sorted_addresses.size());
  for (const uint64_t address : sorted_addresses) symbols.push_back(functions_[address]);
  return symbols;
}

bool Binary::has_own_dwarf() const {
  return elf_.section(".debug_info") || elf_.section(".zdebug_info");
}

void Binary::look_for_debug_file(const std::string& path, TargetFiles& files) {
  if (debug_file_ || has_own_dwarf()) return;
  debug_file_ = find_debug_file(elf_, path, files);
}

const ElfFile* Binary::dwarf_file() const {
  if (debug_file_ && *debug_file_) return debug_file_->get();
  return has_own_dwarf() ? &elf_ : nullptr;
}

bool Binary::resembles(const Binary& other) const {
  const auto names = [](const ElfFile& elf) {
    const Elf64_Shdr* table = elf.section(".dynstr");
    const auto list = split(table ? text_of(elf.content(*table)) : "", '\0');
    // Each library has the toolchain's own, which start with an underscore but not as C++ names do.
    std::set<std::string_view> own;
    std::ranges::copy_if(list, std::inserter(own, own.end()), [](std::string_view name) {
      return !name.empty() && (name.starts_with("_Z") || !name.starts_with('_')) &&
             !name.starts_with("GLIBC") && !contains(name, ".so");
    });
    return own;
  };
  const auto ours = names(elf_);
  const auto theirs = names(other.elf_);
  const auto shared = static_cast<size_t>(
      std::ranges::count_if(ours, [&](std::string_view name) { return theirs.contains(name); }));
  // Without optimisation, a library exports many inline functions besides.
  return shared * 3 >= std::min(ours.size(), theirs.size()) * 2;
}

DebugInfo* Binary::debug_info() {
  if (!debug_info_) {
    if (debug_file_ && *debug_file_) {
      debug_info_ = DebugInfo::open(**debug_file_, user_);
    } else if (has_own_dwarf() || elf_.section(".debug_frame")) {
      debug_info_ = DebugInfo::open(elf_, user_);
    } else {
      return nullptr;
    }
  }
  return debug_info_->get();
}

std::shared_ptr<Binary> BinaryCache::open(File file, const std::optional<User>& user) {
  std::shared_ptr<Binary>& binary = binaries_[{file.id(), user}];
  if (!binary) binary = std::make_shared<Binary>(ElfFile(std::move(file)), user);
  return binary;
}

std::shared_ptr<Binary> BinaryCache::try_open(const std::string& path) {
  try {
    std::shared_ptr<Binary> binary = open(File::open(path));
    binary->look_for_debug_file(path, *files_by_search());
    return binary;
  } catch (const Error& error) {
    log::debug("rejected {}: {}", path, error.what());
    return nullptr;
  }
}

void BinaryCache::drop_deleted() {
  std::erase_if(binaries_, [](const auto& entry) {
    return !entry.second || entry.second->elf().is_deleted();
  });
}

}  // namespace pyext
