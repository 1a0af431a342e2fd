#include "symbols/debug_file.h"

#include <zlib.h>

#include "base/environment.h"
#include "base/text.h"

namespace pyext {
namespace {

struct DebugLink {
  std::string_view name;
  uint32_t checksum = 0;
};

DebugLink read_debug_link(const ElfFile& elf) {
  const Elf64_Shdr* section = elf.section(".gnu_debuglink");
  if (!section) return {};
  try {
    Cursor cursor(elf.content(*section), ".gnu_debuglink");
    const std::string_view name = cursor.read_string();
    cursor.align(4);
    return {name, cursor.read<uint32_t>()};
  } catch (const Error&) {
    return {};
  }
}

std::vector<std::string> places(const std::string& id, const DebugLink& link,
                                std::string_view directory) {
  const std::string roots = environment("PYEXT_DEBUG_DIRS") + ":/usr/lib/debug";
  std::vector<std::string> paths;
  for (const std::string_view root : split(roots, ':')) {
    if (root.empty()) continue;
    if (id.size() > 2) {
      paths.push_back(fmt::format("{}/.build-id/{}/{}.debug", root, id.substr(0, 2), id.substr(2)));
    }
    if (!link.name.empty()) paths.push_back(fmt::format("{}{}/{}", root, directory, link.name));
  }
  if (!link.name.empty()) {
    paths.push_back(fmt::format("{}/{}", directory, link.name));
    paths.push_back(fmt::format("{}/.debug/{}", directory, link.name));
  }
  return paths;
}

std::unique_ptr<ElfFile> open_if_matching(const std::string& path, const std::string& id,
                                          const DebugLink& link) {
  auto file = File::try_open(path);
  if (!file) return nullptr;
  try {
    auto debug = std::make_unique<ElfFile>(std::move(*file));
    if (!debug->section_of_type(SHT_SYMTAB) && !debug->section(".debug_info")) return nullptr;
    const Bytes bytes = debug->bytes();
    const bool matches = id.empty() ? crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()),
                                              bytes.size()) == link.checksum
                                    : debug->build_id() == id;
    return matches ? std::move(debug) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

std::unique_ptr<ElfFile> find_debug_file(const ElfFile& elf, const std::string& path,
                                         const Locator& locate) {
  const std::string id = elf.build_id();
  const DebugLink link = read_debug_link(elf);
  for (const std::string& place : places(id, link, directory_name(path))) {
    for (const std::string& candidate : locate(place)) {
      if (auto debug = open_if_matching(candidate, id, link)) return debug;
    }
  }
  return nullptr;
}

}  // namespace pyext
