#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/elf/cursor.h"
#include "platform/memory/address.h"
#include "support/file.h"

namespace pyext {

inline constexpr std::string_view kVdsoName = "[vdso]";

// A part of a file in the target's memory.
struct Mapping {
  AddressRange range;
  uint64_t offset = 0;
  std::string path;
  // Known only for a process on this machine.
  uint64_t device = 0;
  uint64_t inode = 0;
  bool is_constant = false;  // private, and not writable
};

// A file that the target has mapped from its first byte: a program, a library, or plain data.
struct Module {
  std::string path;  // as the target names it
  AddressRange range;
  bool in_one_piece = true;  // as data is, even an ELF file that is only being read
  Mapping first;             // of its mappings
  // Parts of `range` where other files are mapped. The kernel leaves the padding between the
  // segments of a program or loader unmapped, and later gives it to others.
  std::vector<AddressRange> holes;

  // `range` without the holes.
  std::vector<AddressRange> parts() const;
};

// The file mappings, and the vDSO, in the text of /proc/PID/maps.
std::vector<Mapping> parse_proc_maps(std::string_view text);

// Joins each file's mappings. `mappings` and the result are in the order of their starts.
std::vector<Module> group_modules(std::span<const Mapping> mappings);

// The path without the " (deleted)" that the kernel may add.
std::string_view without_deleted_mark(std::string_view path);

}  // namespace pyext
