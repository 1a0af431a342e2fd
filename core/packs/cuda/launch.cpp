#include "packs/cuda/launch.h"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "support/text.h"

namespace pyext::cuda {
namespace {

constexpr auto kLaunchers = std::to_array<std::string_view>(
    {"cudaLaunchKernel", "cudaLaunchKernel_ptsz", "__cudaLaunchKernel", "__cudaLaunchKernel_ptsz",
     "cudaLaunchCooperativeKernel", "cudaLaunchCooperativeKernel_ptsz", "cudaLaunchKernelExC",
     "cudaLaunchKernelExC_ptsz", "cuLaunchKernel", "cuLaunchKernel_ptsz",
     "cuLaunchCooperativeKernel", "cuLaunchCooperativeKernel_ptsz", "cuLaunchKernelEx",
     "cuLaunchKernelEx_ptsz"});
constexpr auto kLookups = std::to_array<std::string_view>(
    {"__cudaGetKernel", "cudaGetKernel", "cudaGetFuncBySymbol", "cuKernelGetFunction",
     "cuModuleGetFunction", "cuLibraryGetKernel", "cudaLibraryGetKernel"});

// cudaLaunchConfig_t and CUlaunchConfig start alike, but the driver's size has only 32 bits.
struct Configuration {
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint64_t shared_bytes;
  Address stream;
};

uint64_t argument(Memory& memory, const Registers& registers, size_t position) {
  if (position < arch::kArguments.size())
    return registers.get(arch::kArguments.at(position)).value_or(Address()).value();
  return memory.read<uint64_t>(registers.sp() +
                               ((position - arch::kArguments.size() + 1) * sizeof(Address)));
}

// What `lea REGISTER, [rip + N]` at this offset points to; 0 for any other instruction.
uint64_t pointed_to(Bytes code, uint64_t start, size_t offset) {
  constexpr size_t kLength = 7;
  if (offset + kLength > code.size()) return 0;
  const auto byte = [&](size_t i) { return std::to_integer<uint8_t>(code[offset + i]); };
  if ((byte(0) & 0xfb) != 0x48 || byte(1) != 0x8d || (byte(2) & 0xc7) != 0x05) return 0;
  int32_t distance = 0;
  std::memcpy(&distance, &code[offset + 3], sizeof distance);
  return start + offset + kLength + static_cast<uint64_t>(int64_t{distance});
}

// The code that calls __cudaRegisterFunction takes the addresses of a stub and of its name
// together.
std::string registered_name(const ElfFile& elf, uint64_t stub) {
  constexpr size_t kReach = 24;
  const Elf64_Shdr* text = elf.section(".text");
  const Elf64_Shdr* strings = elf.section(".rodata");
  if (!text || !strings) return "";
  const Bytes code = elf.content(*text);
  const auto name_at = [&](size_t offset) {
    const std::string_view name = string_at(
        elf.content(*strings), pointed_to(code, text->sh_addr, offset) - strings->sh_addr);
    return std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) || c == '_'; })
               ? name
               : "";
  };
  for (size_t at = kReach; at < code.size(); ++at) {
    if (pointed_to(code, text->sh_addr, at) != stub) continue;
    for (size_t distance = 1; distance <= kReach; ++distance) {
      for (const size_t near : {at - distance, at + distance}) {
        if (!name_at(near).empty()) return std::string(name_at(near));
      }
    }
  }
  return "";
}

}  // namespace

std::vector<std::string_view> watched_functions() {
  std::vector<std::string_view> all(kLaunchers.begin(), kLaunchers.end());
  std::ranges::copy(kLookups, std::back_inserter(all));
  return all;
}

bool is_launcher(std::string_view function) {
  return std::ranges::count(kLaunchers, function) > 0;
}

Launch read_launch(Memory& memory, std::string_view launcher, const Registers& registers) {
  const auto word = [&](size_t i) { return argument(memory, registers, i); };
  const auto low = [&](size_t i) { return static_cast<uint32_t>(word(i)); };
  const auto high = [&](size_t i) { return static_cast<uint32_t>(word(i) >> 32); };
  const bool driver = launcher.starts_with("cuLaunch");
  if (contains(launcher, "Ex")) {
    const auto given = memory.read<Configuration>(Address(word(0)));
    return {Address(word(1)), given.grid, given.block,
            driver ? given.shared_bytes & UINT32_MAX : given.shared_bytes, given.stream};
  }
  if (driver)
    return {Address(word(0)),
            {low(1), low(2), low(3)},
            {low(4), low(5), low(6)},
            low(7),
            Address(word(8))};
  // A dim3 takes two registers.
  return {Address(word(0)),
          {low(1), high(1), low(2)},
          {low(3), high(3), low(4)},
          word(6),
          Address(word(7))};
}

Lookup read_lookup(Memory& memory, std::string_view function, const Registers& registers) {
  const auto pointer = [&](size_t i) { return Address(argument(memory, registers, i)); };
  if (contains(function, "Module") || contains(function, "Library"))
    return {pointer(0), memory.read_string(pointer(2), 1 << 16), {}};
  return {pointer(0), "", pointer(1)};
}

std::string kernel_of_stub(Process& process, Address stub) {
  Library* library = process.libraries().at(stub);
  Binary* binary = library ? library->binary_with_debug_file() : nullptr;
  if (!binary) return "";
  const uint64_t address = library->link_address(stub);
  const std::string_view name = binary->functions_at({&address, 1}).front().name;
  return name.empty() ? registered_name(binary->elf(), address) : std::string(name);
}

}  // namespace pyext::cuda
