#include "platform/linux/mapping.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <bit>
#include <unordered_map>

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

// The alignments that linkers give to segments, if not a page: on aarch64, and on x86-64 before
// binutils 2.31.
constexpr int64_t kWideAlignment = 64 << 10;
constexpr int64_t kWidestAlignment = 2 << 20;

// The latest module of a file, which the next mapping of that file may continue.
struct OpenModule {
  size_t position = 0;
  AddressRange first_page;  // its latest mapping from the start of the file
};

uint64_t page_size(std::span<const Mapping> mappings) {
  uint64_t bounds = kWideAlignment;
  for (const Mapping& mapping : mappings)
    bounds |= mapping.range.start.value() | mapping.range.end.value();
  return std::max<uint64_t>(kHeaderPageSize, uint64_t{1} << std::countr_zero(bounds));
}

// In a small file, several segments start within the first page. Each is mapped from offset 0.
bool shares_first_page(AddressRange earlier, const Mapping& mapping, uint64_t page) {
  const int64_t distance = mapping.range.start - earlier.start;
  return earlier.end == earlier.start + page &&
         (earlier.end == mapping.range.start || distance == kWideAlignment ||
          distance == kWidestAlignment);
}

bool may_follow_padding(const Module& module, const Mapping& mapping) {
  return mapping.inode == module.first.inode &&
         mapping.range.start - module.range.end <= 2 * kWidestAlignment &&
         mapping.range.start >= module.range.start + mapping.offset;
}

}  // namespace

std::vector<Mapping> parse_proc_maps(std::string_view text) {
  std::vector<Mapping> mappings;
  for (std::string_view line : split(text, '\n')) {
    const std::string_view range = take_word(line);
    const std::string_view permissions = take_word(line);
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
                          parse_unsigned(inode).value_or(0),
                          permissions == "r--p" || permissions == "r-xp"});
    }
  }
  return mappings;
}

std::vector<AddressRange> Module::parts() const {
  std::vector<AddressRange> all{range};
  for (const AddressRange hole : holes) {
    all.back().end = hole.start;
    all.push_back({hole.end, range.end});
  }
  return all;
}

std::vector<Module> group_modules(std::span<const Mapping> mappings) {
  const uint64_t page = page_size(mappings);
  std::vector<Module> modules;
  std::unordered_map<std::string_view, OpenModule> open;
  const Mapping* previous = nullptr;
  for (const Mapping& mapping : mappings) {
    const bool after_another_file = previous && previous->path != mapping.path;
    previous = &mapping;
    const auto found = open.find(mapping.path);
    Module* module = found == open.end() ? nullptr : &modules[found->second.position];
    if (module && (!after_another_file || may_follow_padding(*module, mapping)) &&
        (mapping.offset != 0 || shares_first_page(found->second.first_page, mapping, page))) {
      if (after_another_file) module->holes.push_back({module->range.end, mapping.range.start});
      module->range.end = mapping.range.end;
      module->in_one_piece = false;
      if (mapping.offset == 0) found->second.first_page = mapping.range;
    } else if (mapping.offset == 0) {
      open[mapping.path] = {modules.size(), mapping.range};
      modules.push_back({mapping.path, mapping.range, true, mapping});
    } else {
      open.erase(mapping.path);
    }
  }
  return modules;
}

std::string_view without_deleted_mark(std::string_view path) {
  constexpr std::string_view kMark = " (deleted)";
  if (path.ends_with(kMark)) path.remove_suffix(kMark.size());
  return path;
}

}  // namespace pyext
