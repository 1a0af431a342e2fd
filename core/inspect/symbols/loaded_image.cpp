#include "inspect/symbols/loaded_image.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "platform/elf/header_page.h"
#include "platform/elf/notes.h"
#include "platform/memory/memory.h"

namespace pyext {
namespace {

// An ELF file that is written section by section.
class ImageWriter {
 public:
  ImageWriter(const Elf64_Ehdr& header, std::span<const Elf64_Phdr> segments) : header_(header) {
    image_.resize(sizeof header_);
    header_.e_phoff = append(std::as_bytes(segments));
    header_.e_phnum = static_cast<uint16_t>(segments.size());
  }

  // Returns the section's number.
  uint32_t add(std::string_view name, Elf64_Shdr section, Bytes content = {}) {
    section.sh_name = static_cast<uint32_t>(names_.size());
    names_.append(name).push_back('\0');
    section.sh_offset = append(content);
    if (section.sh_type != SHT_NOBITS) section.sh_size = content.size();
    sections_.push_back(section);
    return static_cast<uint32_t>(sections_.size() - 1);
  }

  std::vector<std::byte> finish() && {
    const std::string names = names_ + '\0';
    header_.e_shstrndx = static_cast<uint16_t>(add("", {.sh_type = SHT_STRTAB}, bytes_of(names)));
    header_.e_shoff = append(std::as_bytes(std::span(sections_)));
    header_.e_shnum = static_cast<uint16_t>(sections_.size());
    header_.e_shentsize = sizeof(Elf64_Shdr);
    std::memcpy(image_.data(), &header_, sizeof header_);
    return std::move(image_);
  }

 private:
  uint64_t append(Bytes content) {
    const size_t offset = (image_.size() + kWord - 1) / kWord * kWord;
    image_.resize(offset);
    image_.insert(image_.end(), content.begin(), content.end());
    return offset;
  }

  Elf64_Ehdr header_;
  std::vector<std::byte> image_;
  std::vector<Elf64_Shdr> sections_{Elf64_Shdr{}};
  std::string names_{'\0'};
};

// Addresses here are link-time ones.
class ImageReader {
 public:
  ImageReader(MemorySource& source, Address start, const HeaderPage& header, uint64_t& room)
      : source_(source), memory_(source), start_(start), segments_(header.segments), room_(room) {
    if (const Elf64_Phdr* first = segment(PT_LOAD))
      bias_ = start.value() - (first->p_vaddr - first->p_offset);
  }

  void add_symbols(ImageWriter& out) {
    auto tags = dynamic_tags();
    const auto strings = read(tags[DT_STRTAB], tags[DT_STRSZ]);
    const auto [count, hash_size] = tags.contains(DT_GNU_HASH)
                                        ? gnu_hash_extent(tags[DT_GNU_HASH])
                                        : std::pair(word(tags[DT_HASH] + 4), uint64_t{0});
    const auto symbols = read(tags[DT_SYMTAB], count * sizeof(Elf64_Sym));
    if (strings.empty() || symbols.empty()) return;
    const uint32_t names = out.add(".dynstr", {.sh_type = SHT_STRTAB}, strings);
    out.add(".dynsym", {.sh_type = SHT_DYNSYM, .sh_link = names}, symbols);
    if (const auto hash = read(tags[DT_GNU_HASH], hash_size); !hash.empty())
      out.add(".gnu.hash", {.sh_type = SHT_GNU_HASH}, hash);
  }

  // Nothing says how long .eh_frame is, so the copy goes on to the end of its segment.
  void add_unwind_tables(ImageWriter& out) {
    constexpr std::byte kRelativeInt32{0x1b};  // how every linker encodes the table's address
    const Elf64_Phdr* index = segment(PT_GNU_EH_FRAME);
    const auto header = index ? read(index->p_vaddr, index->p_filesz) : std::vector<std::byte>();
    if (header.size() < kWord || header[1] != kRelativeInt32) return;
    const auto distance = static_cast<int32_t>(word(index->p_vaddr + 4));
    const uint64_t table = index->p_vaddr + 4 + static_cast<uint64_t>(int64_t{distance});
    for (const Elf64_Phdr& each : segments_) {
      if (each.p_type != PT_LOAD || table - each.p_vaddr >= each.p_filesz) continue;
      const auto rules = read(table, each.p_vaddr + each.p_filesz - table);
      if (rules.empty()) return;
      out.add(".eh_frame_hdr", {.sh_type = SHT_PROGBITS, .sh_addr = index->p_vaddr}, header);
      out.add(".eh_frame", {.sh_type = SHT_PROGBITS, .sh_addr = table}, rules);
      return;
    }
  }

  void add_other_sections(ImageWriter& out) {
    constexpr uint64_t kLargestNotes = 1 << 16;
    const auto is_build_id = [](const Note& note) {
      return note.owner == "GNU" && note.type == NT_GNU_BUILD_ID;
    };
    // lld also pads another segment with zeros.
    const auto zeros = [](const Elf64_Phdr& each) {
      return each.p_type == PT_LOAD && each.p_memsz > each.p_filesz ? each.p_memsz - each.p_filesz
                                                                    : 0;
    };
    if (const auto most = std::ranges::max_element(segments_, {}, zeros); most != segments_.end()) {
      out.add(".bss", {.sh_type = SHT_NOBITS,
                       .sh_addr = most->p_vaddr + most->p_filesz,
                       .sh_size = zeros(*most)});
    }
    for (const Elf64_Phdr& each : segments_) {
      if (each.p_type == PT_INTERP) out.add(".interp", {.sh_type = SHT_NOBITS});
      if (each.p_type != PT_NOTE) continue;
      const auto notes = read(each.p_vaddr, std::min(each.p_filesz, kLargestNotes));
      if (std::ranges::any_of(parse_notes(notes), is_build_id))
        out.add(".note.gnu.build-id", {.sh_type = SHT_NOTE}, notes);
    }
  }

 private:
  const Elf64_Phdr* segment(uint32_t type) const {
    const auto found = std::ranges::find(segments_, type, &Elf64_Phdr::p_type);
    return found == segments_.end() ? nullptr : &*found;
  }

  // All of the bytes, or none.
  std::vector<std::byte> read(uint64_t address, uint64_t size) {
    const Address start(address + bias_);
    if (address == 0 || size > room_ || !memory_.try_read<char>(start + size - 1)) return {};
    room_ -= size;
    std::vector<std::byte> bytes(size);
    if (source_.read(start, bytes) != size) bytes.clear();
    return bytes;
  }

  uint64_t word(uint64_t address) {
    return memory_.try_read<uint32_t>(Address(address + bias_)).value_or(0);
  }

  // glibc's loader adds the load address to those that are pointers, and musl's does not.
  std::map<int64_t, uint64_t> dynamic_tags() {
    std::map<int64_t, uint64_t> tags;
    const Elf64_Phdr* dynamic = segment(PT_DYNAMIC);
    if (!dynamic) return tags;
    const auto bytes = read(dynamic->p_vaddr, dynamic->p_filesz);
    for (Cursor entries(bytes, "the dynamic section"); entries.remaining() >= sizeof(Elf64_Dyn);) {
      const auto entry = entries.read<Elf64_Dyn>();
      if (entry.d_tag == DT_NULL) break;
      const bool relocated = entry.d_tag != DT_STRSZ && entry.d_un.d_val >= start_.value();
      tags[entry.d_tag] = entry.d_un.d_val - (relocated ? bias_ : 0);
    }
    return tags;
  }

  // The number of symbols, and the size of the hash table. Its last chain ends at the last symbol.
  std::pair<uint64_t, uint64_t> gnu_hash_extent(uint64_t table) {
    constexpr uint64_t kEntry = sizeof(uint32_t);
    const uint64_t bucket_count = word(table);
    const uint64_t first_hashed = word(table + kEntry);
    const uint64_t buckets = table + (4 * kEntry) + (word(table + (2 * kEntry)) * kWord);
    const uint64_t chains = buckets + (bucket_count * kEntry);
    const auto starts = read(buckets, bucket_count * kEntry);
    uint64_t last = 0;
    for (Cursor cursor(starts, "the hash table"); !cursor.at_end();)
      last = std::max<uint64_t>(last, cursor.read<uint32_t>());
    if (last < first_hashed || starts.empty()) return {first_hashed, 0};
    const auto link = [&] { return chains + ((last - first_hashed) * kEntry); };
    constexpr uint64_t kLongestChain = 10'000;
    for (const uint64_t end = last + kLongestChain; last < end && word(link()) % 2 == 0;) ++last;
    return {last + 1, link() + kEntry - table};
  }

  MemorySource& source_;
  Memory memory_;
  Address start_;
  std::span<const Elf64_Phdr> segments_;
  uint64_t& room_;
  uint64_t bias_ = 0;
};

}  // namespace

ElfFile elf_from_memory(MemorySource& memory, Address start, std::string name, uint64_t& room) {
  std::array<std::byte, kHeaderPageSize> page{};
  const auto header = HeaderPage::parse(std::span(page).first(memory.read(start, page)));
  if (!header) throw Error("its ELF header is not in memory");
  ImageWriter writer(Cursor(page, "the ELF header").read<Elf64_Ehdr>(), header->segments);
  ImageReader reader(memory, start, *header, room);
  reader.add_other_sections(writer);
  reader.add_symbols(writer);
  reader.add_unwind_tables(writer);
  return {std::move(name), std::move(writer).finish()};
}

}  // namespace pyext
