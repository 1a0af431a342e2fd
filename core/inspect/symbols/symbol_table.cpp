#include "inspect/symbols/symbol_table.h"

#include <libelf.h>

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

#include "support/text.h"

namespace pyext {
namespace {

template <class T>
std::span<const T> array_of(Bytes bytes) {
  if (std::bit_cast<uintptr_t>(bytes.data()) % alignof(T) != 0) return {};
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

// Among aliases, the name that callers wrote: nanosleep, not __GI___nanosleep.
auto obscurity(const Symbol& symbol) {
  return std::tuple(symbol.size, symbol.name.find_first_not_of('_'), symbol.name.size());
}

// Rules out nearly every range that holds none of some addresses. Symbols come in no order, so a
// search for each would spend its time on branches that the processor cannot predict.
class AddressFilter {
 public:
  explicit AddressFilter(std::span<const uint64_t> sorted)
      : shift_(static_cast<unsigned>(std::bit_width(sorted.back() / kBuckets))) {
    auto next = sorted.begin();
    for (size_t i = 0; i < kBuckets; ++i) {
      while (next != sorted.end() && (*next >> shift_) < i) ++next;
      next_.at(i) = next == sorted.end() ? UINT64_MAX : *next;
    }
    next_.back() = UINT64_MAX;
  }

  bool may_have(uint64_t start, uint64_t end) const {
    return next_[std::min<uint64_t>(start >> shift_, kBuckets)] < end;
  }

 private:
  static constexpr size_t kBuckets = 2048;

  unsigned shift_;
  std::array<uint64_t, kBuckets + 1> next_{};  // the first address in this bucket or a later one
};

}  // namespace

SymbolTable::SymbolTable(const ElfFile& elf, uint32_t type) {
  const Elf64_Shdr* section = elf.section_of_type(type);
  if (!section || section->sh_link >= elf.sections().size()) return;
  symbols_ = array_of<Elf64_Sym>(elf.content(*section));
  names_ = elf.content(elf.sections()[section->sh_link]);
  const Elf64_Shdr* hash = type == SHT_DYNSYM ? elf.section_of_type(SHT_GNU_HASH) : nullptr;
  if (hash) gnu_hash_ = elf.content(*hash);
  if (const Elf64_Shdr* bss = elf.section(".bss"))
    bss_ = static_cast<size_t>(bss - elf.sections().data());
}

SymbolTable SymbolTable::joined_with(SymbolTable more) && {
  more_ = std::make_shared<const SymbolTable>(std::move(more));
  return std::move(*this);
}

std::optional<Symbol> SymbolTable::defined_as(const Elf64_Sym& symbol,
                                              std::string_view name) const {
  if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= names_.size()) return std::nullopt;
  const std::string_view rest = text_of(names_.subspan(symbol.st_name));
  if (rest.size() <= name.size() || !rest.starts_with(name) || rest[name.size()] != '\0') {
    return std::nullopt;
  }
  return Symbol{rest.substr(0, name.size()), symbol.st_value, symbol.st_size};
}

std::optional<Symbol> SymbolTable::find(std::string_view name) const {
  if (auto found = more_ ? more_->find(name) : std::nullopt) return found;
  if (!gnu_hash_.empty()) return find_by_hash(name);
  // To compare a name costs a cache miss, and the names of a large library fill 90 MB. Linkers
  // write most names in the order of their symbols, so the next symbol shows how long a name is.
  for (const bool has_fitting_length : {true, false}) {
    for (size_t i = 0; i < symbols_.size(); ++i) {
      const bool fits = i + 1 < symbols_.size() &&
                        symbols_[i + 1].st_name - symbols_[i].st_name == name.size() + 1;
      if (fits != has_fitting_length) continue;
      if (auto found = defined_as(symbols_[i], name)) return found;
    }
  }
  return std::nullopt;
}

std::optional<Symbol> SymbolTable::find_zeroed_variable(std::string_view name) const {
  if (more_ || bss_ == SHN_UNDEF) return find(name);
  for (const Elf64_Sym& symbol : symbols_) {
    // In a very large library, .lbss follows.
    if (auto found = symbol.st_shndx >= bss_ ? defined_as(symbol, name) : std::nullopt)
      return found;
  }
  return std::nullopt;
}

std::optional<Symbol> SymbolTable::find_by_hash(std::string_view name) const {
  const auto words = array_of<uint32_t>(gnu_hash_);
  if (words.size() < 4 || words[0] == 0) return std::nullopt;
  const size_t bucket_count = words[0];
  const size_t first_symbol = words[1];
  const size_t buckets = 4 + (size_t{words[2]} * 2);  // after the header and the Bloom filter
  const size_t chains = buckets + bucket_count;
  if (chains > words.size()) return std::nullopt;

  const size_t bucket = elf_gnu_hash(std::string(name).c_str()) % bucket_count;
  for (size_t index = words[buckets + bucket]; index >= first_symbol; ++index) {
    const size_t link = chains + index - first_symbol;
    if (index >= symbols_.size() || link >= words.size()) break;
    if (auto found = defined_as(symbols_[index], name)) return found;
    if (words[link] & 1) break;
  }
  return std::nullopt;
}

std::vector<Symbol> SymbolTable::containing(std::string_view text) const {
  std::vector<Symbol> found = more_ ? more_->containing(text) : std::vector<Symbol>();
  if (!contains(text_of(names_), text)) return found;
  for (const Elf64_Sym& entry : symbols_) {
    if (entry.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(entry.st_info) == STT_FILE) continue;
    const std::string_view name = string_at(names_, entry.st_name);
    if (name.find(text) != std::string_view::npos)
      found.push_back({name.substr(0, name.find('@')), entry.st_value, entry.st_size});
  }
  return found;
}

std::vector<std::string_view> SymbolTable::source_files() const {
  std::vector<std::string_view> files;
  for (const Elf64_Sym& entry : symbols_) {
    if (ELF64_ST_TYPE(entry.st_info) == STT_FILE) files.push_back(string_at(names_, entry.st_name));
  }
  return files;
}

std::vector<std::string_view> SymbolTable::functions_marked(uint8_t bit) const {
  std::vector<std::string_view> names;
  for (const Elf64_Sym& entry : symbols_) {
    if (ELF64_ST_TYPE(entry.st_info) == STT_FUNC && (entry.st_other & bit) &&
        entry.st_shndx != SHN_UNDEF) {
      names.push_back(string_at(names_, entry.st_name));
    }
  }
  return names;
}

void SymbolTable::functions_at(std::span<const uint64_t> sorted_addresses,
                               std::span<Symbol> out) const {
  if (sorted_addresses.empty()) return;
  if (more_) more_->functions_at(sorted_addresses, out);
  const AddressFilter filter(sorted_addresses);
  for (const Elf64_Sym& entry : symbols_) {
    const uint64_t end = entry.st_value + std::max<uint64_t>(entry.st_size, 1);
    if (!filter.may_have(entry.st_value, end)) continue;
    const int type = ELF64_ST_TYPE(entry.st_info);
    if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF) continue;

    for (auto at = std::ranges::lower_bound(sorted_addresses, entry.st_value);
         at != sorted_addresses.end() && *at < end; ++at) {
      const std::string_view name = string_at(names_, entry.st_name);
      const Symbol symbol{name.substr(0, name.find('@')), entry.st_value, entry.st_size};
      Symbol& best = out[static_cast<size_t>(at - sorted_addresses.begin())];
      if (best.name.empty() || obscurity(symbol) < obscurity(best)) best = symbol;
    }
  }
}

}  // namespace pyext
