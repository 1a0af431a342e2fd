#pragma once

#include <elf.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/elf/cursor.h"
#include "support/file.h"

struct Elf;

namespace pyext {

// A mapped 64-bit ELF file. Opening reads only its headers. All views live as long as it does.
class ElfFile {
 public:
  // Both throw an Error for anything but a 64-bit little-endian ELF file.
  explicit ElfFile(File file);
  ElfFile(std::string name, std::vector<std::byte> image);

  const std::string& path() const { return path_; }
  const Elf64_Ehdr& header() const { return header_; }
  std::span<const Elf64_Phdr> segments() const { return segments_; }
  std::span<const Elf64_Shdr> sections() const { return sections_; }
  Bytes bytes() const { return bytes_; }
  // Whether the file ends before its table of sections, which linkers put last.
  bool is_cut_short() const {
    return header_.e_shoff + (uint64_t{header_.e_shnum} * header_.e_shentsize) > bytes_.size();
  }

  // Null if there is none.
  const Elf64_Shdr* section(std::string_view name) const;
  const Elf64_Shdr* section_of_type(uint32_t type) const;
  // Empty if the section has no content in this file, or reaches past its end.
  Bytes content(const Elf64_Shdr& section) const;

  // The link-time address of the file's first byte.
  uint64_t link_base() const;
  // In hexadecimal; empty if there is none.
  std::string build_id() const;

  bool is_program() const { return header_.e_type == ET_EXEC || section(".interp"); }
  bool is_deleted() const { return file_ && file_->is_deleted(); }
  bool has_changed() const { return file_ && file_->has_changed(); }

  // For libdw.
  Elf* handle() const { return elf_.get(); }

 private:
  struct Close {
    void operator()(Elf* elf) const;
  };

  void read_headers();

  std::string path_;
  std::optional<File> file_;
  std::vector<std::byte> image_;
  std::unique_ptr<Elf, Close> elf_;
  Bytes bytes_;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_;
  Bytes section_names_;
};

// Whether a file is a separate debug file. That has the build id and the headers of its library,
// but its sections of code have no content.
bool is_debug_file(const File& file);

// The string at `offset` of a string table; empty if that is outside the table.
std::string_view string_at(Bytes table, uint64_t offset);

}  // namespace pyext
