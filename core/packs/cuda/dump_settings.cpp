#include "packs/cuda/dump_settings.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "packs/cuda/dump_reader.h"
#include "support/environment.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

constexpr const char* kFlags = "CUDA_COREDUMP_GENERATION_FLAGS";
constexpr const char* kDumpFile = "CUDA_COREDUMP_FILE";
constexpr const char* kWithoutMemory =
    "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,"
    "skip_constbank_memory";

bool has_flag(std::string_view flags, std::string_view flag) {
  return std::ranges::any_of(split(flags, ','),
                             [&](std::string_view each) { return trim(each) == flag; });
}

void set_default(const char* name, const std::string& value) {
  if (environment(name).empty()) ::setenv(name, value.c_str(), 1);
}

void allow_host_cores() {
  rlimit limit{};
  ::getrlimit(RLIMIT_CORE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_CORE, &limit);
}

std::string what_is_dumped(DumpSize size) {
  const std::string file = environment(kDumpFile);
  const std::string start = fmt::format(
      "at a kernel's fault, the driver dumps the GPU {}",
      trim(file).starts_with('|') ? fmt::format("into the command `{}`", trim(trim(file).substr(1)))
                                  : "to " + file);
  if (has_flag(environment(kFlags), "skip_global_memory") ||
      environment("CUDA_ENABLE_LIGHTWEIGHT_COREDUMP") == "1")
    return start + ", without the device's memory.";
  return fmt::format(
      "{}, with all the device memory in use. That can be tens of GB for each process, and take "
      "minutes. {}",
      start,
      size == DumpSize::kWhole && environment(kFlags).empty()
          ? "--cuda-core=small leaves the memory out, and is enough to find the line."
          : fmt::format("pyext has kept your {}: add skip_global_memory to it for a small dump.",
                        kFlags));
}

}  // namespace

std::vector<std::string> ask_for_dumps(DumpSize size, const std::string& pipe_prefix) {
  set_default(kDumpOnFault, "1");
  // The driver would take a % in the folder's name for a placeholder.
  const std::filesystem::path folder = std::filesystem::current_path();
  set_default(kDumpFile, (contains(folder.native(), "%") ? "" : folder) / "cuda.%h.%p.nvcudmp");
  set_default("CUDA_COREDUMP_SHOW_PROGRESS", "1");
  if (size == DumpSize::kSmall) set_default(kFlags, kWithoutMemory);
  if (size == DumpSize::kWhole) allow_host_cores();
  if (!is_wsl()) {  // which has no such pipes
    set_default("CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "1");
    set_default("CUDA_COREDUMP_PIPE", pipe_prefix + "%p");
  }

  if (environment(kDumpOnFault) == "0")
    return {fmt::format("you have set {}=0, so a kernel's fault writes no dump.", kDumpOnFault)};
  std::vector<std::string> lines{what_is_dumped(size)};
  if (!find_cuda_gdb())
    lines.emplace_back("there is no cuda-gdb on PATH, so the report will not say what is in it.");
  return lines;
}

bool aborts_after_dump(const Environment& environment) {
  return !has_flag(setting_in(environment, kFlags), "skip_abort") &&
         setting_in(environment, "CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION") != "0";
}

}  // namespace pyext::cuda
