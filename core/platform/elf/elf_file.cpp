#include "platform/elf/elf_file.h"

#include <gelf.h>

#include <algorithm>

#include "platform/elf/notes.h"
#include "support/descriptors.h"

namespace pyext {

void ElfFile::Close::operator()(Elf* elf) const {
  elf_end(elf);
}

ElfFile::ElfFile(File file) : path_(file.path()), file_(std::move(file)) {
  elf_version(EV_CURRENT);
  elf_.reset(elf_begin(file_->descriptor(), ELF_C_READ_MMAP, nullptr));
  read_headers();
  // A process may have more libraries than pyext may have open files, and the mapping outlives the
  // descriptor. libdw uses the descriptor only to find DWARF that is named by a relative path.
  if (file_ && descriptors_are_scarce()) {
    elf_cntl(elf_.get(), ELF_C_FDDONE);
    file_ = file_->with_content(Descriptor(), file_->size());
  }
}

ElfFile::ElfFile(std::string name, std::vector<std::byte> image)
    : path_(std::move(name)), image_(std::move(image)) {
  elf_version(EV_CURRENT);
  elf_.reset(elf_memory(reinterpret_cast<char*>(image_.data()), image_.size()));
  read_headers();
}

void ElfFile::read_headers() {
  Elf* elf = elf_.get();
  if (!elf || elf_kind(elf) != ELF_K_ELF || !gelf_getehdr(elf, &header_)) {
    throw Error("{} is not an ELF file", path_);
  }
  if (header_.e_ident[EI_CLASS] != ELFCLASS64 || header_.e_ident[EI_DATA] != ELFDATA2LSB) {
    throw Error("{} is not for a 64-bit little-endian machine", path_);
  }
  size_t size = 0;
  if (const char* raw = elf_rawfile(elf, &size)) bytes_ = bytes_of({raw, size});

  size_t count = 0;
  elf_getphdrnum(elf, &count);
  for (size_t i = 0; i < count; ++i) {
    Elf64_Phdr segment{};
    if (!gelf_getphdr(elf, static_cast<int>(i), &segment)) break;
    segments_.push_back(segment);
  }
  if (elf_getshdrnum(elf, &count) != 0) return;
  for (size_t i = 0; i < count; ++i) {
    Elf64_Shdr section{};
    if (!gelf_getshdr(elf_getscn(elf, i), &section)) break;
    sections_.push_back(section);
  }
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) == 0 && names < sections_.size()) {
    section_names_ = content(sections_[names]);
  }
}

const Elf64_Shdr* ElfFile::section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, [&](const Elf64_Shdr& section) {
    return string_at(section_names_, section.sh_name);
  });
  return found == sections_.end() ? nullptr : &*found;
}

const Elf64_Shdr* ElfFile::section_of_type(uint32_t type) const {
  const auto found = std::ranges::find(sections_, type, &Elf64_Shdr::sh_type);
  return found == sections_.end() ? nullptr : &*found;
}

Bytes ElfFile::content(const Elf64_Shdr& section) const {
  if (section.sh_type == SHT_NOBITS || section.sh_offset > bytes_.size() ||
      section.sh_size > bytes_.size() - section.sh_offset) {
    return {};
  }
  return bytes_.subspan(section.sh_offset, section.sh_size);
}

uint64_t ElfFile::link_base() const {
  const auto first = std::ranges::find(segments_, uint32_t{PT_LOAD}, &Elf64_Phdr::p_type);
  return first == segments_.end() ? 0 : first->p_vaddr - first->p_offset;
}

std::string ElfFile::build_id() const {
  std::string hex;
  if (const Elf64_Shdr* notes = section(".note.gnu.build-id")) {
    for (const Note& note : parse_notes(content(*notes))) {
      if (note.type != NT_GNU_BUILD_ID) continue;
      for (const std::byte byte : note.data) hex += fmt::format("{:02x}", static_cast<int>(byte));
    }
  }
  return hex;
}

bool is_debug_file(const File& file) {
  Elf64_Ehdr header{};
  file.read(0, std::as_writable_bytes(std::span(&header, 1)));
  std::vector<Elf64_Shdr> sections(header.e_shnum);
  file.read(header.e_shoff, std::as_writable_bytes(std::span(sections)));
  return std::ranges::any_of(sections, [](const Elf64_Shdr& section) {
    return section.sh_type == SHT_NOBITS && (section.sh_flags & SHF_EXECINSTR) != 0;
  });
}

std::string_view string_at(Bytes table, uint64_t offset) {
  if (offset >= table.size()) return {};
  const std::string_view rest = text_of(table.subspan(offset));
  return rest.substr(0, rest.find('\0'));
}

}  // namespace pyext
