#include "inspect/snapshot/saved_libraries.h"

#include <cstring>

namespace pyext::snapshot {
namespace {

template <class Item>
uint64_t append_items(std::vector<std::byte>& out, std::span<const Item> items) {
  const uint64_t offset = out.size();
  const Bytes bytes = std::as_bytes(items);
  out.insert(out.end(), bytes.begin(), bytes.end());
  return offset;
}

// The sections keep their addresses and sizes. Only that of their names keeps its content, and the
// others lie beyond the end of the file.
std::vector<std::byte> headers_of(const ElfFile& elf) {
  constexpr uint64_t kBeyondEnd = uint64_t{1} << 40;
  Elf64_Ehdr header = elf.header();
  std::vector<Elf64_Shdr> sections(elf.sections().begin(), elf.sections().end());
  if (sections.size() >= SHN_LORESERVE || header.e_shstrndx >= sections.size()) sections.clear();
  std::vector<std::byte> out(sizeof header);
  header.e_phoff = append_items(out, elf.segments());
  header.e_phnum = static_cast<uint16_t>(elf.segments().size());
  header.e_shoff = 0;
  header.e_shnum = static_cast<uint16_t>(sections.size());
  if (!sections.empty()) {
    Elf64_Shdr& names = sections[header.e_shstrndx];
    const Bytes content = elf.content(names);
    for (Elf64_Shdr& each : sections) each.sh_offset = kBeyondEnd;
    names.sh_offset = out.size() + (sections.size() * sizeof(Elf64_Shdr));
    header.e_shoff = append_items<Elf64_Shdr>(out, sections);
    append_items(out, content);
  }
  std::memcpy(out.data(), &header, sizeof header);
  return out;
}

}  // namespace

std::map<Address, SavedLibrary> save_libraries(Libraries& libraries) {
  std::map<Address, SavedLibrary> saved;
  for (const Library& library : libraries.all()) {
    if (const Binary* binary = library.opened_binary()) {
      saved[library.range().start] = {headers_of(binary->elf()), library.problem(),
                                      binary->answers().table()};
    } else if (!library.problem().empty()) {
      saved[library.range().start].problem = library.problem();
    }
  }
  return saved;
}

}  // namespace pyext::snapshot
