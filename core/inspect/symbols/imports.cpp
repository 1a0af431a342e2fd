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

Address past_lazy_binding(Process& process, Address target) {
  Library* caller = process.libraries().at(target);
  const ElfFile* elf = caller && caller->binary() ? &caller->binary()->elf() : nullptr;
  const Elf64_Shdr* stubs = elf ? elf->section(".plt") : nullptr;
  if (!stubs || caller->link_address(target) - stubs->sh_addr >= stubs->sh_size) return target;
  const Elf64_Shdr* relocations = elf->section(".rela.plt");
  const Elf64_Shdr* table = elf->section(".dynsym");
  const Elf64_Shdr* names = elf->section(".dynstr");
  if (!relocations || !table || !names) return target;

  uint64_t wanted = 0;
  for_each_entry<Elf64_Rela>(
      elf->content(*relocations), [&](size_t /*i*/, const Elf64_Rela& entry) {
        if (process.memory().try_read<Address>(caller->load_address(entry.r_offset)) == target)
          wanted = ELF64_R_SYM(entry.r_info);
      });
  std::string_view name;
  for_each_entry<Elf64_Sym>(elf->content(*table), [&](size_t position, const Elf64_Sym& symbol) {
    if (position == wanted) name = string_at(elf->content(*names), symbol.st_name);
  });
  if (name.empty()) return target;
  if (const auto own = caller->find_exported(name)) return *own;
  for (Library& library : process.libraries().all()) {
    if (const auto found = library.is_loaded() ? library.find_exported(name) : std::nullopt)
      return *found;
  }
  return target;
}

}  // namespace pyext
