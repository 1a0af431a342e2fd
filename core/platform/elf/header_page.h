#pragma once

#include <elf.h>

#include <optional>
#include <string>
#include <vector>

#include "platform/elf/cursor.h"
#include "support/file.h"

namespace pyext {

inline constexpr size_t kHeaderPageSize = 4096;

// What the first page of an ELF file says. The loader maps this page unchanged, and core files
// keep it, so it tells which build of a library was loaded.
struct HeaderPage {
  std::vector<Elf64_Phdr> segments;
  std::string build_id;  // raw bytes; empty if there is none

  // Nothing unless `page` starts a 64-bit ELF file.
  static std::optional<HeaderPage> parse(Bytes page);
  static std::optional<HeaderPage> of(const File& file);

  std::string hex_build_id() const;

  // Stripping a file does not make it another build.
  bool same_build(const HeaderPage& other) const;
};

}  // namespace pyext
