#include "inspect/target/packed_core.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <vector>

#include "support/environment.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/text.h"
#include "support/unpack.h"

namespace pyext {
namespace {

constexpr std::string_view kDefaultLimit = "64G";
constexpr uint64_t kSpaceLeftFree = uint64_t{1} << 30;
// Reading goes this far past the end of the core, to reach the checksum that follows it.
constexpr uint64_t kMostTrailingBytes = uint64_t{1} << 20;

uint64_t parse_limit(std::string_view text) {
  const auto size = parse_size(text);
  if (!size) throw Error("PYEXT_UNPACK_LIMIT is {}. Give a size such as 500M or 200G.", text);
  return *size;
}

// The nameless file that receives the core.
class TemporaryCopy {
 public:
  explicit TemporaryCopy(const File& packed) : packed_(packed), folder_(environment("TMPDIR")) {
    if (folder_.empty()) folder_ = "/var/tmp";  // /tmp is often in memory.
    std::string name = folder_ + "/pyext-XXXXXX";
    copy_ = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
    if (!copy_) fail(errno_text(errno));
    ::unlink(name.c_str());
    reserve_ = std::min(kSpaceLeftFree, free_space() / 10);
  }

  uint64_t size() const { return size_; }

  void append(std::string_view block) {
    size_ += block.size();
    // Most of a core is zeros, which stay holes.
    if (block[0] == 0 && block.substr(1) == block.substr(0, block.size() - 1)) return;
    // A job may be writing its checkpoint to the same disk.
    if (free_space() < reserve_ + block.size()) fail("that would fill the disk");
    while (!block.empty()) {
      const ssize_t count = ::pwrite(copy_.get(), block.data(), block.size(),
                                     static_cast<off_t>(size_ - block.size()));
      if (count <= 0) fail(errno_text(errno));
      block.remove_prefix(static_cast<size_t>(count));
    }
  }

  // The size of the whole core, from its segment table. Nothing while that has not been appended,
  // or if the number of segments is stored at the end of the core.
  std::optional<uint64_t> declared_size(const Elf64_Ehdr& header) const {
    const uint64_t table_size = header.e_phnum * sizeof(Elf64_Phdr);
    if (header.e_phnum == PN_XNUM || header.e_phoff > size_ || table_size > size_ - header.e_phoff)
      return std::nullopt;
    std::vector<Elf64_Phdr> table(header.e_phnum);
    if (::pread(copy_.get(), table.data(), table_size, static_cast<off_t>(header.e_phoff)) < 0)
      fail(errno_text(errno));
    uint64_t end = header.e_shoff + (header.e_shnum * sizeof(Elf64_Shdr));
    for (const Elf64_Phdr& segment : table)
      end = std::max(end, segment.p_offset + segment.p_filesz);
    return end;
  }

  File finish() {
    if (::ftruncate(copy_.get(), static_cast<off_t>(size_)) != 0) fail(errno_text(errno));
    return packed_.with_content(std::move(copy_), size_);
  }

 private:
  // Some file systems give no figures.
  uint64_t free_space() const {
    struct statvfs disk{};
    const bool known = ::fstatvfs(copy_.get(), &disk) == 0 && disk.f_blocks > 0;
    return known ? disk.f_bavail * disk.f_frsize : UINT64_MAX;
  }

  [[noreturn]] void fail(std::string_view reason) const {
    throw Error("cannot unpack {} in {}: {}. Set TMPDIR to a folder with room.", packed_.path(),
                folder_, reason);
  }

  const File& packed_;
  std::string folder_;
  Descriptor copy_;
  uint64_t size_ = 0;
  uint64_t reserve_ = 0;
};

Elf64_Ehdr read_header(const File& packed, UnpackedFile& content) {
  const std::string start = peek(content.read, sizeof(Elf64_Ehdr));
  Elf64_Ehdr header{};
  std::memcpy(&header, start.data(), std::min(start.size(), sizeof header));
  if (start.starts_with(ELFMAG) && header.e_type == ET_CORE) return header;
  if (content.name == "snapshot.json")
    throw Error("{0} is a snapshot, which only `pyext core {0}` opens.", packed.path());
  if (!content.name.empty()) {
    throw Error(
        "{} is an archive whose first file, {}, is not a core file. Extract the core, and give "
        "that.",
        packed.path(), content.name);
  }
  throw Error(
      "{} is packed with {}, and what it holds is not a core file. Give a dump of the kernel "
      "(`ulimit -c unlimited`) or gcore.",
      packed.path(), content.packing);
}

Unpacked copy_core(const File& packed, UnpackedFile content) {
  const Elf64_Ehdr header = read_header(packed, content);
  std::string limit_text = environment("PYEXT_UNPACK_LIMIT");
  if (limit_text.empty()) limit_text = kDefaultLimit;
  const uint64_t limit = parse_limit(limit_text);

  TemporaryCopy copy(packed);
  std::optional<uint64_t> end;
  try {
    for (std::string_view block = content.read(); !block.empty(); block = content.read()) {
      check_interrupt_now();
      copy.append(block);
      if (!end) end = copy.declared_size(header);
      if (end && copy.size() > *end && copy.size() - *end > kMostTrailingBytes) break;
      if (copy.size() <= limit) continue;
      throw Error(
          "{} unpacks to more than the limit of {}{}. Set PYEXT_UNPACK_LIMIT to a larger size, or "
          "unpack it yourself.",
          packed.path(), limit_text,
          end ? fmt::format(": its header gives {} bytes", with_commas(*end)) : "");
    }
  } catch (const UnpackError& error) {
    log::failure("unpack all of the core", error);
    return {copy.finish(), true};
  }
  return {copy.finish()};
}

}  // namespace

Unpacked unpack_core(File file) {
  if (file.size() == 0 || file.read_all(SELFMAG) == ELFMAG) return {std::move(file)};
  std::optional<Unpacked> core;
  bool is_packed = true;
  try {
    unpack(blocks_of(file.descriptor()), [&](const UnpackedFile& content) {
      is_packed = !content.packing.empty();
      if (is_packed) core = copy_core(file, content);
      return false;
    });
  } catch (const UnpackError& error) {
    throw Error("{} is packed, and cut short or too damaged to unpack: {}. Copy it again.",
                file.path(), error.what());
  }
  if (!is_packed) return {std::move(file)};
  if (!core) throw Error("{} is an archive with no file in it, not a core file.", file.path());
  return std::move(*core);
}

}  // namespace pyext
