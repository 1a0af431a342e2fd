#include "platform/elf/header_page.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "platform/elf/notes.h"

namespace pyext {

std::optional<HeaderPage> HeaderPage::parse(Bytes page) {
  if (page.size() < sizeof(Elf64_Ehdr) || !text_of(page).starts_with(ELFMAG)) return std::nullopt;
  const auto header = Cursor(page, "the ELF header").read<Elf64_Ehdr>();
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phoff > page.size()) return std::nullopt;

  HeaderPage result;
  Cursor table(page.subspan(header.e_phoff), "the segment table");
  while (result.segments.size() < header.e_phnum && table.remaining() >= sizeof(Elf64_Phdr)) {
    const auto& segment = result.segments.emplace_back(table.read<Elf64_Phdr>());
    if (segment.p_type != PT_NOTE || segment.p_offset > page.size()) continue;
    const Bytes rest = page.subspan(segment.p_offset);
    for (const Note& note : parse_notes(rest.first(std::min(rest.size(), segment.p_filesz)))) {
      if (note.owner == "GNU" && note.type == NT_GNU_BUILD_ID) result.build_id = text_of(note.data);
    }
  }
  return result;
}

std::optional<HeaderPage> HeaderPage::of(const File& file) {
  std::array<std::byte, kHeaderPageSize> page{};
  return parse(std::span(page).first(file.read(0, page)));
}

std::string HeaderPage::hex_build_id() const {
  std::string hex;
  for (const char byte : build_id) hex += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return hex;
}

bool HeaderPage::same_build(const HeaderPage& other) const {
  if (!build_id.empty() && !other.build_id.empty()) return build_id == other.build_id;
  const auto shape = [](const Elf64_Phdr& s) { return std::tuple(s.p_type, s.p_vaddr, s.p_memsz); };
  return std::ranges::equal(segments, other.segments, {}, shape, shape);
}

}  // namespace pyext
