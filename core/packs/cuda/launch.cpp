#include "packs/cuda/launch.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "support/text.h"

namespace pyext::cuda {
namespace {

using Roles = std::map<std::string, Role, std::less<>>;

Roles list_roles() {
  using Names = std::initializer_list<const char*>;
  Roles roles;
  const auto add = [&](Role role, Names names) {
    for (const char* name : names) roles[name] = role;
  };
  // These also have a variant for the per-thread default stream.
  const auto add_for_streams = [&](Role role, Names names) {
    add(role, names);
    for (const char* name : names) roles[std::string(name) + "_ptsz"] = role;
  };
  add_for_streams(Role::kLaunch, {"cudaLaunchKernel", "__cudaLaunchKernel", "cudaLaunchKernelExC",
                                  "cudaLaunchCooperativeKernel", "cuLaunchKernel",
                                  "cuLaunchKernelEx", "cuLaunchCooperativeKernel"});
  add_for_streams(Role::kGraphLaunch, {"cudaGraphLaunch", "cuGraphLaunch"});
  add(Role::kAlias,
      {"__cudaGetKernel", "cudaGetKernel", "cudaGetFuncBySymbol", "cuKernelGetFunction"});
  add(Role::kLookup, {"cuModuleGetFunction", "cuLibraryGetKernel", "cudaLibraryGetKernel"});
  add(Role::kName, {"cuFuncGetName", "cuKernelGetName"});
  add(Role::kLoadData, {"cuModuleLoadData", "cuModuleLoadDataEx", "cuModuleLoadFatBinary",
                        "cuLibraryLoadData", "cudaLibraryLoadData"});
  add(Role::kLoadFile, {"cuModuleLoad", "cuLibraryLoadFromFile", "cudaLibraryLoadFromFile"});
  add(Role::kEnumerate,
      {"cuModuleEnumerateFunctions", "cuLibraryEnumerateKernels", "cudaLibraryEnumerateKernels"});
  add_for_streams(Role::kBeginCapture, {"cudaStreamBeginCapture", "cudaStreamBeginCaptureToGraph",
                                        "cuStreamBeginCapture_v2", "cuStreamBeginCaptureToGraph"});
  add_for_streams(Role::kEndCapture, {"cudaStreamEndCapture", "cuStreamEndCapture"});
  add(Role::kInstantiate, {"cudaGraphInstantiate", "cudaGraphInstantiateWithFlags",
                           "cuGraphInstantiate_v2", "cuGraphInstantiateWithFlags"});
  add_for_streams(Role::kInstantiate,
                  {"cudaGraphInstantiateWithParams", "cuGraphInstantiateWithParams"});
  return roles;
}

const Roles& known_roles() {
  static const Roles roles = list_roles();
  return roles;
}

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
  std::vector<std::string_view> all;
  for (const auto& [name, role] : known_roles()) all.emplace_back(name);
  return all;
}

Role role_of(std::string_view function) {
  const auto found = known_roles().find(function);
  return found == known_roles().end() ? Role::kNone : found->second;
}

bool is_launcher(std::string_view function) {
  const Role role = role_of(function);
  return role == Role::kLaunch || role == Role::kGraphLaunch;
}

Launch read_launch(Memory& memory, std::string_view launcher, const Registers& registers) {
  const auto word = [&](size_t i) { return registers.argument(i, memory).value(); };
  const auto low = [&](size_t i) { return static_cast<uint32_t>(word(i)); };
  const auto high = [&](size_t i) { return static_cast<uint32_t>(word(i) >> 32); };
  if (role_of(launcher) == Role::kGraphLaunch)
    return {.function = Address(word(0)), .stream = Address(word(1)), .is_graph = true};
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

std::string kernel_of_stub(Process& process, Address stub) {
  Library* library = process.libraries().at(stub);
  Binary* binary = library ? library->binary_with_debug_file() : nullptr;
  if (!binary) return "";
  const uint64_t address = library->link_address(stub);
  const std::string_view name = binary->functions_at({&address, 1}).front().name;
  return name.empty() ? registered_name(binary->elf(), address) : std::string(name);
}

std::string registered_kernel_of_stub(Process& process, Address stub) {
  Library* library = process.libraries().at(stub);
  const Binary* binary = library ? library->binary() : nullptr;
  return binary ? registered_name(binary->elf(), library->link_address(stub)) : "";
}

}  // namespace pyext::cuda
