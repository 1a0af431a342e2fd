#include "inspect/symbols/packed_dwarf.h"

#include <gelf.h>
#include <libdeflate.h>

#include <array>

#include "support/background.h"

namespace pyext {
namespace {

constexpr auto kReadSections =
    std::to_array<std::string_view>({".debug_info", ".debug_abbrev", ".debug_line", ".debug_str",
                                     ".debug_ranges", ".debug_rnglists"});
constexpr auto kUnreadSections =
    std::to_array<std::string_view>({".debug_loc", ".debug_loclists", ".debug_macro"});
constexpr uint64_t kBestRatioOfZlib = 1032;

size_t number_of_section(const ElfFile& file, const Elf64_Shdr& section) {
  return static_cast<size_t>(&section - file.sections().data());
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
  std::unique_ptr<PackedDwarf> self(new PackedDwarf(file));
  for (const std::string_view name : kReadSections) {
    const Elf64_Shdr* section = file.section(name);
    if (!section || !(section->sh_flags & SHF_COMPRESSED)) continue;
    Cursor content(file.content(*section), name);
    if (content.remaining() < sizeof(Elf64_Chdr)) continue;
    const auto header = content.read<Elf64_Chdr>();
    const Bytes packed = content.take(content.remaining());
    if (header.ch_type == ELFCOMPRESS_ZLIB && header.ch_size / kBestRatioOfZlib <= packed.size())
      self->sections_.push_back({number_of_section(file, *section), packed, header.ch_size});
  }
  if (self->sections_.empty()) return nullptr;
  self->work_ = in_background([worker = self.get()] { worker->unpack_all(); });
  return self;
}

void PackedDwarf::unpack_all() {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> unpacker(
      libdeflate_alloc_decompressor(), &libdeflate_free_decompressor);
  if (!unpacker) return;
  for (auto& [number, packed, size, content] : sections_) {
    content.reset(new (std::nothrow) std::byte[size]);
    if (content && libdeflate_zlib_decompress(unpacker.get(), packed.data(), packed.size(),
                                              content.get(), size, nullptr) != LIBDEFLATE_SUCCESS)
      content.reset();
  }
}

void PackedDwarf::finish() {
  if (!work_.valid()) return;
  work_.get();
  for (const std::string_view name : kUnreadSections) {
    if (const Elf64_Shdr* unread = file_.section(name)) {
      change_header(elf_getscn(file_.handle(), number_of_section(file_, *unread)),
                    [](GElf_Shdr& header) { header.sh_type = SHT_NOBITS; });
    }
  }
  for (const Section& each : sections_) {
    Elf_Scn* section = elf_getscn(file_.handle(), each.number);
    Elf_Data* data = each.content ? elf_getdata(section, nullptr) : nullptr;
    if (!data) continue;
    data->d_buf = each.content.get();
    data->d_size = each.size;
    data->d_type = ELF_T_BYTE;
    change_header(section, [&](GElf_Shdr& header) {
      header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
      header.sh_size = each.size;
    });
  }
}

}  // namespace pyext
