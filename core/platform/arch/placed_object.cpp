#include "platform/arch/placed_object.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <span>

namespace pyext {
namespace {

using Image = std::span<std::byte>;

template <class T>
std::optional<T> item_at(Image table, uint64_t index) {
  if (index >= table.size() / sizeof(T)) return std::nullopt;
  T item{};
  std::memcpy(&item, &table[index * sizeof(T)], sizeof(T));
  return item;
}

Image part_of(Image image, uint64_t offset, uint64_t size) {
  return offset > image.size() || size > image.size() - offset ? Image()
                                                               : image.subspan(offset, size);
}

// The kinds that tables use. Those of code are of no interest here.
struct RelocationKind {
  uint16_t machine;
  uint32_t type;
  size_t size;
  bool is_relative;
};
constexpr auto kRelocationKinds =
    std::to_array<RelocationKind>({{EM_X86_64, R_X86_64_64, 8, false},
                                   {EM_X86_64, R_X86_64_32, 4, false},
                                   {EM_X86_64, R_X86_64_PC64, 8, true},
                                   {EM_X86_64, R_X86_64_PC32, 4, true},
                                   {EM_AARCH64, R_AARCH64_ABS64, 8, false},
                                   {EM_AARCH64, R_AARCH64_ABS32, 4, false},
                                   {EM_AARCH64, R_AARCH64_PREL64, 8, true},
                                   {EM_AARCH64, R_AARCH64_PREL32, 4, true}});

// A JIT may load a section of DWARF as well, but what refers to one wants an offset.
void place_symbols(Image symbols, Image sections) {
  for (uint64_t i = 0; auto symbol = item_at<Elf64_Sym>(symbols, i); ++i) {
    const auto section = item_at<Elf64_Shdr>(sections, symbol->st_shndx);
    if (section && (section->sh_flags & SHF_ALLOC) != 0) symbol->st_value += section->sh_addr;
    std::memcpy(&symbols[i * sizeof(Elf64_Sym)], &*symbol, sizeof(Elf64_Sym));
  }
}

void relocate(uint16_t machine, Image relocations, Image symbols, Image content, uint64_t address) {
  for (uint64_t i = 0; const auto entry = item_at<Elf64_Rela>(relocations, i); ++i) {
    const auto* const kind =
        std::ranges::find_if(kRelocationKinds, [&](const RelocationKind& each) {
          return each.machine == machine && each.type == ELF64_R_TYPE(entry->r_info);
        });
    const auto symbol = item_at<Elf64_Sym>(symbols, ELF64_R_SYM(entry->r_info));
    if (kind == kRelocationKinds.end() || !symbol) continue;
    const uint64_t value = symbol->st_value + static_cast<uint64_t>(entry->r_addend) -
                           (kind->is_relative ? address + entry->r_offset : 0);
    const Image place = part_of(content, entry->r_offset, kind->size);
    if (!place.empty()) std::memcpy(place.data(), &value, place.size());
  }
}

}  // namespace

void link_placed_object(std::vector<std::byte>& image) {
  auto header = item_at<Elf64_Ehdr>(image, 0);
  if (!header || header->e_type != ET_REL) return;
  const Image sections = part_of(image, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr));
  // Sections of a true object do not overlap, so all of them are no more than the image.
  uint64_t room = image.size();
  const auto content = [&](const Elf64_Shdr& section) {
    return part_of(image, section.sh_offset, section.sh_size);
  };
  Image symbols;
  for (uint64_t i = 0; const auto section = item_at<Elf64_Shdr>(sections, i); ++i) {
    if (section->sh_type == SHT_SYMTAB) symbols = content(*section);
  }
  place_symbols(symbols, sections);
  for (uint64_t i = 0; const auto section = item_at<Elf64_Shdr>(sections, i); ++i) {
    const auto target = item_at<Elf64_Shdr>(sections, section->sh_info);
    if (section->sh_type != SHT_RELA || !target || section->sh_size > room) continue;
    room -= section->sh_size;
    relocate(header->e_machine, content(*section), symbols, content(*target), target->sh_addr);
  }
  header->e_type = ET_DYN;
  std::memcpy(image.data(), &*header, sizeof(Elf64_Ehdr));
}

}  // namespace pyext
