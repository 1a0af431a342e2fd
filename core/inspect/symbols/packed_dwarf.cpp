#include "inspect/symbols/packed_dwarf.h"

#include <gelf.h>
#include <zlib.h>

#include "support/background.h"

namespace pyext {
namespace {

constexpr std::string_view kEntries = ".debug_info";
constexpr uint64_t kBestRatioOfZlib = 1032;

Elf_Scn* libelf_section(const ElfFile& file, const Elf64_Shdr* section) {
  const bool is_packed = section && (section->sh_flags & SHF_COMPRESSED);
  return is_packed
             ? elf_getscn(file.handle(), static_cast<size_t>(section - file.sections().data()))
             : nullptr;
}

// libelf changes only its own copy of the header.
void change_header(Elf_Scn* section, const std::function<void(GElf_Shdr&)>& change) {
  GElf_Shdr header{};
  if (!gelf_getshdr(section, &header)) return;
  change(header);
  gelf_update_shdr(section, &header);
}

}  // namespace

std::unique_ptr<PackedDwarf> PackedDwarf::begin(const ElfFile& file) {
  const Elf64_Shdr* section = file.section(kEntries);
  if (!libelf_section(file, section) || file.content(*section).size() < sizeof(Elf64_Chdr))
    return nullptr;
  Cursor content(file.content(*section), kEntries);
  const auto header = content.read<Elf64_Chdr>();
  const Bytes packed = content.take(content.remaining());
  if (header.ch_type != ELFCOMPRESS_ZLIB || header.ch_size / kBestRatioOfZlib > packed.size())
    return nullptr;

  std::unique_ptr<PackedDwarf> self(new PackedDwarf(file));
  self->entries_.reset(new (std::nothrow) std::byte[header.ch_size]);
  if (!self->entries_) return nullptr;
  self->work_ = in_background([result = self.get(), packed, expected = header.ch_size] {
    uLongf size = expected;
    const int status = uncompress(reinterpret_cast<Bytef*>(result->entries_.get()), &size,
                                  reinterpret_cast<const Bytef*>(packed.data()), packed.size());
    if (status == Z_OK && size == expected) result->size_ = size;
  });
  return self;
}

void PackedDwarf::finish() {
  for (const std::string_view name : {".debug_loc", ".debug_loclists", ".debug_macro"}) {
    if (Elf_Scn* unused = libelf_section(file_, file_.section(name)))
      change_header(unused, [](GElf_Shdr& header) { header.sh_type = SHT_NOBITS; });
  }
  for (const std::string_view name :
       {".debug_abbrev", ".debug_line", ".debug_str", ".debug_ranges", ".debug_rnglists"}) {
    if (Elf_Scn* section = libelf_section(file_, file_.section(name))) elf_compress(section, 0, 0);
  }
  if (work_.valid()) work_.get();
  Elf_Scn* entries = libelf_section(file_, file_.section(kEntries));
  Elf_Data* data = size_ > 0 ? elf_getdata(entries, nullptr) : nullptr;
  if (!data) return;
  data->d_buf = entries_.get();
  data->d_size = size_;
  data->d_type = ELF_T_BYTE;
  change_header(entries, [&](GElf_Shdr& header) {
    header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
    header.sh_size = size_;
  });
}

}  // namespace pyext
