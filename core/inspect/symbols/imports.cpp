#include "inspect/symbols/imports.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace pyext {
namespace {

template <class Entry, class Visit>
void for_each_entry(Bytes table, const Visit& visit) {
  for (size_t i = 0; i < table.size() / sizeof(Entry); ++i) {
    Entry entry{};
    std::memcpy(&entry, &table[i * sizeof(Entry)], sizeof(Entry));
    visit(i, entry);
  }
}

}  // namespace

std::vector<ImportSlot> import_slots(const ElfFile& elf,
                                     std::span<const std::string_view> symbols) {
  const Elf64_Shdr* table = elf.section_of_type(SHT_DYNSYM);
  if (!table || table->sh_link >= elf.sections().size()) return {};
  const Bytes names = elf.content(elf.sections()[table->sh_link]);
  std::map<uint64_t, size_t> imported;  // by position in the library's table
  for_each_entry<Elf64_Sym>(elf.content(*table), [&](size_t position, const Elf64_Sym& symbol) {
    if (symbol.st_shndx != SHN_UNDEF) return;
    const auto found = std::ranges::find(symbols, string_at(names, symbol.st_name));
    if (found != symbols.end()) imported[position] = static_cast<size_t>(found - symbols.begin());
  });
  std::vector<ImportSlot> slots;
  for (const Elf64_Shdr& section : elf.sections()) {
    if (section.sh_type != SHT_RELA || imported.empty()) continue;
    for_each_entry<Elf64_Rela>(elf.content(section), [&](size_t /*i*/, const Elf64_Rela& entry) {
      const uint64_t symbol = ELF64_R_SYM(entry.r_info);
      if (symbol != 0 && entry.r_addend == 0 && imported.contains(symbol))
        slots.push_back({imported.at(symbol), entry.r_offset});
    });
  }
  return slots;
}

}  // namespace pyext
