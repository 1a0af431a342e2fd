#include "packs/cuda/gpu_dump.h"

#include <glob.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <cstdlib>
#include <filesystem>
#include <map>

#include "platform/linux/procfs.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/shell.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

constexpr const char* kFileVariable = "CUDA_COREDUMP_FILE";

std::filesystem::path link_of(int pid, std::string_view name) {
  std::error_code ignored;
  return std::filesystem::read_symlink(procfs::thread_file(pid, pid, name), ignored);
}

// The kernel and the driver have the same placeholders. One that cannot be known, as the time,
// becomes a star.
std::string expand(std::string_view pattern, int pid, int signal) {
  utsname machine{};
  ::uname(&machine);
  const std::map<char, std::string> known{{'%', "%"},
                                          {'p', std::to_string(pid)},
                                          {'P', std::to_string(pid)},
                                          {'h', std::data(machine.nodename)},
                                          {'e', procfs::name(pid, pid)},
                                          {'s', std::to_string(signal)},
                                          {'u', std::to_string(procfs::number(pid, pid, "Uid"))}};
  std::string path;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%' || i + 1 == pattern.size()) {
      path += pattern[i];
    } else {
      const auto found = known.find(pattern[++i]);
      path += found == known.end() ? "*" : found->second;
    }
  }
  return link_of(pid, "cwd") / path;
}

std::optional<std::string> last_match(const std::string& pattern) {
  if (file_id(pattern)) return pattern;
  glob_t found{};
  std::optional<std::string> last;
  if (::glob(pattern.c_str(), 0, nullptr, &found) == 0)
    last = std::span(found.gl_pathv, found.gl_pathc).back();
  ::globfree(&found);
  return last;
}

// Empty if it goes to a program, has a name that cannot be known, or is not written.
std::string host_core(int pid, int signal) {
  std::string pattern(trim(read_file("/proc/sys/kernel/core_pattern").value_or("")));
  rlimit limit{};
  ::prlimit(pid, RLIMIT_CORE, nullptr, &limit);
  if (pattern.empty() || pattern.starts_with('|') || limit.rlim_cur == 0) return "";
  if (!contains(pattern, "%p") && read_file("/proc/sys/kernel/core_uses_pid") == "1\n")
    pattern += ".%p";
  const std::string path = expand(pattern, pid, signal);
  return contains(path, "*") ? "" : path;
}

// `target core` splits its arguments at spaces, and knows no quotes.
bool suits_target_core(const std::string& path) {
  return path.find_first_of(" \t\n'\"\\") == std::string::npos;
}

std::string name_from_folder(const std::filesystem::path& path,
                             const std::filesystem::path& folder) {
  return suits_target_core(path) ? path : path.lexically_relative(folder);
}

// The arguments that make cuda-gdb open the GPU's dump, with the host's core if that is possible.
std::string opening_arguments(const std::filesystem::path& host, const std::filesystem::path& gpu) {
  const auto open_both = [](const std::string& host_name, const std::string& gpu_name) {
    return "-ex " + shell::quoted(fmt::format("target core {} {}", host_name, gpu_name));
  };
  std::string gpu_alone = "-ex " + shell::quoted("target cudacore " + gpu.native());
  if (host.empty()) return gpu_alone;
  if (suits_target_core(host) && suits_target_core(gpu)) return open_both(host, gpu);
  for (const std::filesystem::path& folder : {host.parent_path(), gpu.parent_path()}) {
    const std::string host_name = name_from_folder(host, folder);
    const std::string gpu_name = name_from_folder(gpu, folder);
    if (suits_target_core(host_name) && suits_target_core(gpu_name))
      return fmt::format("-cd {} {}", shell::quoted(folder.native()),
                         open_both(host_name, gpu_name));
  }
  return gpu_alone;
}

}  // namespace

void ask_for_cuda_cores() {
  ::setenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1", 1);
  ::setenv(kFileVariable, (std::filesystem::current_path() / "cuda.%h.%p.nvcudmp").c_str(), 0);
  rlimit limit{};
  ::getrlimit(RLIMIT_CORE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_CORE, &limit);
}

std::optional<CudaCore> find_cuda_core(int pid, int signal) {
  const auto gpu = last_match(expand(environment(kFileVariable), pid, signal));
  constexpr int64_t kSlack = 2'000'000'000;  // in nanoseconds
  if (!gpu || modified(*gpu) + kSlack < procfs::start_time(pid)) return std::nullopt;
  return CudaCore{*gpu,
                  fmt::format("pyext cuda-gdb {} {}", shell::quoted(link_of(pid, "exe").native()),
                              opening_arguments(host_core(pid, signal), *gpu))};
}

}  // namespace pyext::cuda
