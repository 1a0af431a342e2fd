#include "inspect/symbols/binary.h"

#include <algorithm>
#include <set>

#include "inspect/target/target_files.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext {
namespace {

// It goes through `table` only if an address is not among the `known`.
std::vector<Symbol> name_addresses(const SymbolTable& table, std::span<const uint64_t> sorted,
                                   std::map<uint64_t, Symbol>& known, Answers& answers,
                                   std::string_view question) {
  std::vector<uint64_t> unknown;
  for (const uint64_t address : sorted) {
    if (!known.contains(address)) unknown.push_back(address);
  }
  std::vector<Symbol> found(unknown.size());
  table.functions_at(unknown, found);
  for (size_t i = 0; i < unknown.size(); ++i) known[unknown[i]] = found[i];

  std::vector<Symbol> symbols;
  symbols.reserve(sorted.size());
  for (const uint64_t address : sorted)
    symbols.push_back(answers.ask(question, address, [&] { return known[address]; }));
  return symbols;
}

}  // namespace

Answer to_answer(const Symbol& symbol) {
  if (symbol.name.empty()) return {};
  return {{symbol.value, symbol.size}, {std::string(symbol.name)}};
}

void from_answer(const Answer& answer, Symbol& symbol) {
  symbol = {answer.text(0), answer.number(0), answer.number(1)};
}

Answer to_answer(const std::vector<SourceLocation>& locations) {
  Answer answer;
  for (const SourceLocation& each : locations) {
    answer.numbers.push_back(static_cast<uint32_t>(each.line));
    answer.texts.insert(answer.texts.end(), {each.inlined_function, each.file});
  }
  return answer;
}

void from_answer(const Answer& answer, std::vector<SourceLocation>& locations) {
  for (size_t i = 0; i < answer.numbers.size(); ++i) {
    locations.push_back({std::string(answer.text(2 * i)), std::string(answer.text((2 * i) + 1)),
                         static_cast<int>(answer.numbers[i])});
  }
}

std::optional<Symbol> Binary::find_exported(std::string_view name) const {
  return answers_.ask("export", name, [&] { return SymbolTable(elf_, SHT_DYNSYM).find(name); });
}

std::optional<Symbol> Binary::find(std::string_view name) const {
  if (auto symbol = find_exported(name)) return symbol;
  return answers_.ask("symbol", name, [&] { return fullest_table().find(name); });
}

std::optional<Symbol> Binary::find_zeroed_variable(std::string_view name) const {
  if (auto symbol = find_exported(name)) return symbol;
  return answers_.ask("symbol", name, [&] { return fullest_table().find_zeroed_variable(name); });
}

bool Binary::is_stripped() const {
  return answers_.ask("stripped", "",
                      [&] { return !elf_.section_of_type(SHT_SYMTAB) && !dwarf_file(); });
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
  return name_addresses(fullest_table(), sorted_addresses, functions_, answers_, "function");
}

std::vector<Symbol> Binary::exported_functions_at(
    std::span<const uint64_t> sorted_addresses) const {
  return name_addresses(SymbolTable(elf_, SHT_DYNSYM), sorted_addresses, exported_functions_,
                        answers_, "exported function");
}

std::vector<SourceLocation> Binary::locate(uint64_t address) {
  return answers_.ask("lines", address, [&] {
    DebugInfo* dwarf = debug_info();
    return dwarf ? dwarf->locate(address) : std::vector<SourceLocation>();
  });
}

bool Binary::has_own_dwarf() const {
  return elf_.section(".debug_info") || elf_.section(".zdebug_info");
}

void Binary::look_for_debug_file(const std::string& path, TargetFiles& files) {
  if (debug_file_ || has_own_dwarf() || answers_.is_saved()) return;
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

bool Binary::unpack_debug_info_soon() {
  if (debug_info_ || answers_.is_saved()) return false;
  if (!packed_dwarf_ && dwarf_file()) packed_dwarf_ = PackedDwarf::begin(*dwarf_file());
  return packed_dwarf_ != nullptr;
}

DebugInfo* Binary::debug_info() {
  if (answers_.is_saved()) return nullptr;
  if (!debug_info_) {
    if (unpack_debug_info_soon()) packed_dwarf_->finish();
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
