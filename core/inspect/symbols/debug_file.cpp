#include "inspect/symbols/debug_file.h"

#include <lzma.h>
#include <zlib.h>

#include "inspect/target/target_files.h"
#include "support/environment.h"
#include "support/log.h"
#include "support/text.h"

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
  } catch (const Error& error) {
    log::failure("read the name of a debug file", error);
    return {};
  }
}

struct Candidate {
  std::string path;
  bool in_users_folder = false;  // one that pyext's user keeps debug files in
};

std::vector<Candidate> candidates(const std::string& id, const DebugLink& link,
                                  std::string_view directory) {
  const std::string roots = environment("PYEXT_DEBUG_DIRS") + ":/usr/lib/debug";
  std::vector<Candidate> found;
  for (const std::string_view root : split(roots, ':')) {
    if (root.empty()) continue;
    if (id.size() > 2)
      found.push_back(
          {fmt::format("{}/.build-id/{}/{}.debug", root, id.substr(0, 2), id.substr(2)), true});
    const std::string linked = fmt::format("{}/{}", directory, link.name);
    if (!link.name.empty())
      found.push_back(
          {std::string(root) + linked, linked.starts_with('/') && !contains(linked, "/../")});
  }
  if (!link.name.empty()) {
    found.push_back({fmt::format("{}/{}", directory, link.name)});
    found.push_back({fmt::format("{}/.debug/{}", directory, link.name)});
  }
  return found;
}

void check_match(const ElfFile& debug, const std::string& id, const DebugLink& link) {
  if (!debug.section_of_type(SHT_SYMTAB) && !debug.section(".debug_info"))
    throw Error("it has neither symbols nor debug info");
  if (!id.empty()) {
    if (debug.build_id() != id) throw Error("its build id is '{}', not {}", debug.build_id(), id);
    return;
  }
  const Bytes bytes = debug.bytes();
  if (crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != link.checksum)
    throw Error("its checksum is not the one in the library's .gnu_debuglink");
}

std::unique_ptr<ElfFile> if_matching(File file, const std::string& library, const std::string& id,
                                     const DebugLink& link) {
  const std::string path = file.path();
  try {
    auto debug = std::make_unique<ElfFile>(std::move(file));
    check_match(*debug, id, link);
    log::debug("chose the debug file {} for {}", path, library);
    return debug;
  } catch (const Error& error) {
    log::debug("rejected the debug file {}: {}", path, error.what());
    return nullptr;
  }
}

// libarchive could do this too, but takes longer to load than a whole dump may take.
std::vector<std::byte> unpack_xz(Bytes packed) {
  constexpr size_t kLargest = size_t{256} << 20;
  for (size_t size = 16 * packed.size(); size > 0 && size <= kLargest; size *= 4) {
    std::vector<std::byte> content(size);
    uint64_t memory_limit = kLargest;
    size_t read = 0;
    size_t written = 0;
    const lzma_ret result = lzma_stream_buffer_decode(
        &memory_limit, 0, nullptr, reinterpret_cast<const uint8_t*>(packed.data()), &read,
        packed.size(), reinterpret_cast<uint8_t*>(content.data()), &written, size);
    content.resize(written);
    if (result == LZMA_OK) return content;
    if (result != LZMA_BUF_ERROR) break;
  }
  throw Error("it is damaged or too large");
}

}  // namespace

std::unique_ptr<ElfFile> find_debug_file(const ElfFile& elf, const std::string& path,
                                         TargetFiles& files) {
  const std::string id = elf.build_id();
  const DebugLink link = read_debug_link(elf);
  for (const Candidate& candidate : candidates(id, link, directory_name(path))) {
    if (auto own = candidate.in_users_folder ? File::try_open(candidate.path) : std::nullopt) {
      if (auto debug = if_matching(std::move(*own), path, id, link)) return debug;
    }
    for (File& file : files.open_all(candidate.path)) {
      if (auto debug = if_matching(std::move(file), path, id, link)) return debug;
    }
  }
  for (File& file : id.empty() ? std::vector<File>() : files.open_moved_debug_files(id)) {
    if (auto debug = if_matching(std::move(file), path, id, link)) return debug;
  }
  if (!link.name.empty()) {
    log::debug("found no debug file {} for {}", link.name, path);
  } else if (!elf.section_of_type(SHT_SYMTAB)) {
    log::debug("found no debug file for {}, which is stripped and has build id '{}'", path, id);
  }
  return nullptr;
}

std::unique_ptr<ElfFile> unpack_mini_debug_info(const ElfFile& elf) {
  const Elf64_Shdr* section = elf.section(".gnu_debugdata");
  if (!section) return nullptr;
  try {
    return std::make_unique<ElfFile>(elf.path(), unpack_xz(elf.content(*section)));
  } catch (const Error& error) {
    log::debug("rejected the MiniDebugInfo of {}: {}", elf.path(), error.what());
    return nullptr;
  }
}

}  // namespace pyext
