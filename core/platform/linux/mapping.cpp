#include "platform/linux/mapping.h"

#include <sys/sysmacros.h>

#include "platform/elf/header_page.h"
#include "support/text.h"

namespace pyext {
namespace {

// "MAJOR:MINOR", in hexadecimal.
uint64_t parse_device(std::string_view text) {
  const auto number = [](std::string_view digits) {
    return static_cast<unsigned>(parse_unsigned(digits, 16).value_or(0));
  };
  const size_t colon = text.find(':');
  return makedev(number(text.substr(0, colon)), number(text.substr(colon + 1)));
}

}  // namespace

std::vector<Mapping> parse_proc_maps(std::string_view text) {
  std::vector<Mapping> mappings;
  for (std::string_view line : split(text, '\n')) {
    const std::string_view range = take_word(line);
    take_word(line);  // permissions
    const auto offset = parse_unsigned(take_word(line), 16);
    const std::string_view device = take_word(line);
    const std::string_view inode = take_word(line);
    const std::string_view path = trim(line);
    if (!path.starts_with('/') && path != kVdsoName) continue;
    const size_t dash = range.find('-');
    const auto start = parse_unsigned(range.substr(0, dash), 16);
    const auto end = parse_unsigned(range.substr(dash + 1), 16);
    if (start && end && offset) {
      mappings.push_back({{Address(*start), Address(*end)},
                          *offset,
                          std::string(path),
                          parse_device(device),
                          parse_unsigned(inode).value_or(0)});
    }
  }
  return mappings;
}

std::vector<Module> group_modules(std::span<const Mapping> mappings) {
  std::vector<Module> modules;
  const Mapping* previous = nullptr;
  for (const Mapping& mapping : mappings) {
    const bool same_file = !modules.empty() && modules.back().path == mapping.path;
    // lld packs segments, so several of them may start within the file's first page.
    const bool packed = previous && previous->offset == 0 &&
                        previous->range.end == mapping.range.start &&
                        previous->range.end == previous->range.start + kHeaderPageSize;
    if (same_file && (mapping.offset != 0 || packed)) {
      modules.back().range.end = mapping.range.end;
      modules.back().in_one_piece = false;
    } else if (mapping.offset == 0) {
      modules.push_back({mapping.path, mapping.range, true, mapping});
    }
    previous = &mapping;
  }
  return modules;
}

std::string_view without_deleted_mark(std::string_view path) {
  constexpr std::string_view kMark = " (deleted)";
  if (path.ends_with(kMark)) path.remove_suffix(kMark.size());
  return path;
}

}  // namespace pyext
