#include "packs/cuda/launch.h"

#include <algorithm>
#include <cctype>
#include <map>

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

bool is_symbol_name(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
}

// The code that calls __cudaRegisterFunction takes the addresses of a stub and of its name
// together.
std::string registered_name(const ElfFile& elf, uint64_t stub) {
  constexpr size_t kReach = 24;
  const Elf64_Shdr* text = elf.section(".text");
  const Elf64_Shdr* strings = elf.section(".rodata");
  const Architecture* cpu = find_architecture(elf.header().e_machine);
  if (!text || !strings || !cpu) return "";
  const Bytes code = elf.content(*text);
  std::vector<size_t> stub_loads;
  cpu->for_each_address_load(code, text->sh_addr, [&](size_t offset, uint64_t loaded) {
    if (loaded == stub && offset >= kReach) stub_loads.push_back(offset);
  });
  for (const size_t at : stub_loads) {
    // By distance from the stub's load. Of two that are equally far, the earlier one wins.
    std::map<size_t, std::string_view> names;
    const Bytes around = code.subspan(at - kReach);
    cpu->for_each_address_load(
        around.first(std::min(around.size(), 3 * kReach)), text->sh_addr + at - kReach,
        [&](size_t offset, uint64_t loaded) {
          const size_t distance = std::max(offset, kReach) - std::min(offset, kReach);
          const std::string_view name = string_at(elf.content(*strings), loaded - strings->sh_addr);
          if (distance > 0 && distance <= kReach && is_symbol_name(name))
            names.emplace(distance, name);
        });
    if (!names.empty()) return std::string(names.begin()->second);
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
  const auto word = [&](size_t i) { return registers.argument(i, memory).value(); };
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
  const auto pointer = [&](size_t i) { return registers.argument(i, memory); };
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
