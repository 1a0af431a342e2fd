#pragma once

#include <future>
#include <memory>
#include <vector>

#include "platform/elf/elf_file.h"

namespace pyext {

// Unpacks a file's compressed DWARF for libdw. That would do so itself, but with zlib, which takes
// twice as long as libdeflate, and also for sections that pyext never reads. This object must
// outlive libdw's use of the file.
class PackedDwarf {
 public:
  // Begins the work on another thread. Null if the file has no DWARF in zlib's format.
  static std::unique_ptr<PackedDwarf> begin(const ElfFile& file);

  // Call this before libdw opens the file. A damaged section is left as it is.
  void finish();

 private:
  struct Section {
    size_t number = 0;
    Bytes packed;
    size_t size = 0;
    std::unique_ptr<std::byte[]> content;  // NOLINT(*-avoid-c-arrays); null if it is damaged
  };

  explicit PackedDwarf(const ElfFile& file) : file_(file) {}
  void unpack_all();

  const ElfFile& file_;
  std::vector<Section> sections_;
  std::future<void> work_;  // It writes to the sections, so it must be destroyed first.
};

}  // namespace pyext
