#pragma once

#include <future>
#include <memory>

#include "platform/elf/elf_file.h"

namespace pyext {

// Unpacks a file's compressed DWARF for libdw, which would otherwise unpack every section, one
// after the other. The largest section gets a thread of its own, and those that pyext never reads
// are left out. It must outlive libdw's use of the file.
class PackedDwarf {
 public:
  // Begins the work. Null if the file has no DWARF that zlib has packed.
  static std::unique_ptr<PackedDwarf> begin(const ElfFile& file);

  // Call this before libdw opens the file. A damaged section is left as it is.
  void finish();

 private:
  explicit PackedDwarf(const ElfFile& file) : file_(file) {}

  const ElfFile& file_;
  std::unique_ptr<std::byte[]> entries_;  // NOLINT(*-avoid-c-arrays): .debug_info
  size_t size_ = 0;                       // of those; 0 if they are damaged
  std::future<void> work_;                // It writes to those two, so it must be destroyed first.
};

}  // namespace pyext
