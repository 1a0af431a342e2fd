#include "packs/cuda/fat_binary.h"

#include <lz4.h>
#include <zstd.h>

#include "inspect/symbols/symbol_table.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

// NVIDIA does not document these headers. The tests compare what they give with cuobjdump.
struct FatHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t size;
};

struct ImageHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t size;
  uint32_t packed_size;
  uint32_t options;
  uint32_t code_version;
  uint32_t architecture;
  uint64_t name;
  uint64_t flags;
  uint64_t key;
  uint64_t unpacked_size;
};

constexpr uint32_t kMagic = 0xba55ed50;
constexpr uint16_t kPtx = 1;
constexpr uint16_t kCubin = 2;
constexpr uint64_t kLz4 = 0x2000;
constexpr uint64_t kZstd = 0x8000;
constexpr uint64_t kOneArchitecture = 0x100000;
constexpr uint64_t kOneFamily = 0x200000;
constexpr uint64_t kLargestImage = uint64_t{1} << 30;
constexpr uint64_t kLargestModule = uint64_t{64} << 20;
constexpr uint32_t kWrapperMagic = 0x466243b1;
constexpr uint64_t kBestRatio = 1000;

const Elf64_Shdr* device_section(const ElfFile& elf) {
  const Elf64_Shdr* linked = elf.section(".nv_fatbin");
  return linked ? linked : elf.section("__nv_relfatbin");
}

std::vector<std::byte> unpack(const ImageHeader& header, Bytes payload) {
  if (!(header.flags & (kLz4 | kZstd))) return {payload.begin(), payload.end()};
  if (header.packed_size > payload.size() ||
      header.unpacked_size > std::min(kLargestImage, header.packed_size * kBestRatio)) {
    throw Error("its sizes are impossible");
  }
  std::vector<std::byte> out(header.unpacked_size);
  const size_t size =
      header.flags & kZstd
          ? ZSTD_decompress(out.data(), out.size(), payload.data(), header.packed_size)
          : static_cast<size_t>(LZ4_decompress_safe(
                reinterpret_cast<const char*>(payload.data()), reinterpret_cast<char*>(out.data()),
                static_cast<int>(header.packed_size), static_cast<int>(out.size())));
  if (size != out.size()) throw Error("it cannot be decompressed");
  return out;
}

void read_cubin(std::vector<std::byte> bytes, Image& image) {
  const ElfFile cubin("a cubin", std::move(bytes));
  constexpr uint8_t kKernelMark = 0x10;
  for (const std::string_view name : SymbolTable(cubin, SHT_SYMTAB).functions_marked(kKernelMark))
    image.kernels.emplace_back(name);
  const Elf64_Shdr* lines = cubin.section(".debug_line");
  if (!lines) return;
  image.debugging = cubin.section(".debug_info") ? Debugging::kFull : Debugging::kLineInfo;
  image.file_names = text_of(cubin.content(*lines));
}

void read_ptx(std::string_view text, Image& image) {
  for (std::string_view line : split(text, '\n')) {
    line = trim(line);
    if (line.starts_with(".target") && contains(line, "debug")) image.debugging = Debugging::kFull;
    if (line.starts_with(".file")) {
      image.file_names.append(line);
      image.debugging = std::max(image.debugging, Debugging::kLineInfo);
    }
    const size_t entry = line.starts_with('.') ? line.find(".entry ") : std::string_view::npos;
    if (entry == std::string_view::npos || line.starts_with(".extern")) continue;
    line.remove_prefix(entry + std::string_view(".entry ").size());
    image.kernels.emplace_back(trim(line.substr(0, line.find('('))));
  }
}

Image read_image(const ImageHeader& header, Bytes payload, bool headers_only) {
  Image image{header.kind == kPtx, header.architecture};
  image.architecture =
      fmt::format("{}_{}{}{}", image.is_ptx ? "compute" : "sm", header.architecture,
                  header.flags & kOneArchitecture ? "a" : "", header.flags & kOneFamily ? "f" : "");
  if (headers_only) return image;
  try {
    std::vector<std::byte> bytes = unpack(header, payload);
    if (image.is_ptx) {
      read_ptx(text_of(bytes), image);
    } else {
      read_cubin(std::move(bytes), image);
    }
  } catch (const Error& error) {
    image.problem = error.what();
  }
  return image;
}

}  // namespace

std::string_view flag_of(Debugging debugging) {
  if (debugging == Debugging::kNone) return "neither";
  return debugging == Debugging::kFull ? "-G" : "-lineinfo";
}

bool has_device_code(const ElfFile& elf) {
  return device_section(elf) != nullptr;
}

uint64_t device_code_size(const ElfFile& elf) {
  const Elf64_Shdr* section = device_section(elf);
  return section ? section->sh_size : 0;
}

void for_each_image(const ElfFile& elf, const std::function<void(const Image&)>& visit,
                    bool headers_only) {
  if (const Elf64_Shdr* section = device_section(elf))
    for_each_image(elf.content(*section), visit, headers_only);
}

void for_each_image(Bytes section, const std::function<void(const Image&)>& visit,
                    bool headers_only) {
  for (Cursor list(section, "the device code"); list.remaining() >= sizeof(FatHeader);
       list.align(8)) {
    // The linker pads between the files.
    if (Cursor(list).read<uint64_t>() == 0) {
      list.take(sizeof(uint64_t));
      continue;
    }
    const auto fat = Cursor(list).read<FatHeader>();
    if (fat.magic != kMagic || fat.header_size < sizeof fat)
      throw Error("the device code is damaged, or in a newer format");
    list.take(fat.header_size);
    for (Cursor images(list.take(fat.size), "a fat binary"); !images.at_end();) {
      check_interrupt_now();
      const auto header = Cursor(images).read<ImageHeader>();
      images.take(std::max<uint64_t>(header.header_size, sizeof header));
      const Bytes payload = images.take(header.size);
      if (header.kind == kPtx || header.kind == kCubin)
        visit(read_image(header, payload, headers_only));
    }
  }
}

std::set<std::string> kernels_of_module(std::string_view content) {
  const Bytes bytes = bytes_of(content);
  std::set<std::string> kernels;
  const auto add = [&](const Image& image) {
    if (!image.problem.empty()) throw Error(image.problem);
    kernels.insert(image.kernels.begin(), image.kernels.end());
  };
  if (Cursor(bytes, "a module").read<uint32_t>() == kMagic) {
    for_each_image(bytes, add, false);
  } else {
    add(read_image({.kind = content.starts_with(ELFMAG) ? kCubin : kPtx}, bytes, false));
  }
  return kernels;
}

std::set<std::string> kernels_of_module(Memory& memory, Address module) {
  const auto magic = memory.read<uint32_t>(module);
  // The runtime loads each of a library's files so, and looks their kernels up by name.
  if (magic == kWrapperMagic) return {};
  uint64_t size = 0;
  if (magic == kMagic) {
    const auto header = memory.read<FatHeader>(module);
    size = header.header_size + header.size;
  } else if (memory.read_string(module, SELFMAG) == ELFMAG) {
    const auto header = memory.read<Elf64_Ehdr>(module);
    size = std::max(header.e_shoff + (uint64_t{header.e_shnum} * header.e_shentsize),
                    header.e_phoff + (uint64_t{header.e_phnum} * header.e_phentsize));
  } else {
    const std::string ptx = memory.read_string(module, kLargestModule);
    size = ptx.size();
    if (size < kLargestModule) return kernels_of_module(ptx);
  }
  if (size >= kLargestModule) throw Error("the module is too large to copy");
  return kernels_of_module(text_of(memory.read_array<std::byte>(module, size)));
}

}  // namespace pyext::cuda
