#include "packs/cuda/gpu_dump.h"

#include <glob.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "inspect/target/live_process.h"
#include "platform/linux/procfs.h"
#include "support/shell.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

std::filesystem::path link_of(int pid, std::string_view name) {
  std::error_code ignored;
  return std::filesystem::read_symlink(procfs::thread_file(pid, pid, name), ignored);
}

using Placeholders = std::map<char, std::string>;

// A placeholder that cannot be known, as the time, becomes a star.
std::string expand(std::string_view pattern, const Placeholders& known) {
  std::string path;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] != '%' || i + 1 == pattern.size()) {
      path += pattern[i];
    } else {
      const auto found = known.find(pattern[++i]);
      path += found == known.end() ? "*" : found->second;
    }
  }
  return path;
}

std::string without_wildcards(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (contains("*?[\\", {&c, 1})) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string from_folder_of(int pid, const std::string& pattern) {
  return std::filesystem::path(without_wildcards(link_of(pid, "cwd").native())) / pattern;
}

// The file of the last `>` in a line for the shell. Empty if only the shell could tell.
std::string redirection_of(std::string_view line) {
  const std::vector<shell::Command> commands = shell::parse(line);
  if (commands.size() != 1) return "";
  const shell::Command& words = commands[0];
  for (size_t i = words.size(); i-- > 0;) {
    const std::string& spelling = words[i].spelling;
    if (!spelling.starts_with('>') || spelling.starts_with(">>")) continue;
    const bool is_apart = spelling == ">" && i + 1 < words.size();
    const shell::Word& file = is_apart ? words[i + 1] : words[i];
    if (file.spelling.find_first_of("$`~&") != std::string::npos) return "";
    std::string path = file.value.substr(is_apart ? 0 : 1);
    return path == "/dev/null" ? "" : path;
  }
  return "";
}

// Empty if it goes to a program, has a name that cannot be known, or is not written.
std::string host_core(int pid, int signal) {
  std::string pattern(trim(read_file("/proc/sys/kernel/core_pattern").value_or("")));
  rlimit limit{};
  ::prlimit(pid, RLIMIT_CORE, nullptr, &limit);
  if (pattern.empty() || pattern.starts_with('|') || limit.rlim_cur == 0) return "";
  if (!contains(pattern, "%p") && read_file("/proc/sys/kernel/core_uses_pid") == "1\n")
    pattern += ".%p";
  const std::string path =
      link_of(pid, "cwd") /
      expand(pattern, {{'%', "%"},
                       {'p', std::to_string(pid)},
                       {'P', std::to_string(pid)},
                       {'h', host_name()},
                       {'e', procfs::name(pid, pid)},
                       {'s', std::to_string(signal)},
                       {'u', std::to_string(procfs::number(pid, pid, "Uid"))}});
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
  const auto open_both = [](const std::string& core_name, const std::string& gpu_name) {
    return "-ex " + shell::quoted(fmt::format("target core {} {}", core_name, gpu_name));
  };
  std::string gpu_alone = "-ex " + shell::quoted("target cudacore " + gpu.native());
  if (host.empty()) return gpu_alone;
  if (suits_target_core(host) && suits_target_core(gpu)) return open_both(host, gpu);
  for (const std::filesystem::path& folder : {host.parent_path(), gpu.parent_path()}) {
    const std::string core_name = name_from_folder(host, folder);
    const std::string gpu_name = name_from_folder(gpu, folder);
    if (suits_target_core(core_name) && suits_target_core(gpu_name))
      return fmt::format("-cd {} {}", shell::quoted(folder.native()),
                         open_both(core_name, gpu_name));
  }
  return gpu_alone;
}

}  // namespace

std::string driver_pattern(std::string_view name, int pid) {
  return from_folder_of(
      pid, expand(without_wildcards(name), {{'%', "%"},
                                            {'p', std::to_string(procfs::innermost_id(pid, pid))},
                                            {'h', without_wildcards(host_name())}}));
}

std::vector<std::string> paths_that_match(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (::glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    const std::span all(found.gl_pathv, found.gl_pathc);
    paths.assign(all.begin(), all.end());
  }
  ::globfree(&found);
  return paths;
}

DumpPlace::DumpPlace(int pid, const Environment& environment)
    : started_ns_(procfs::start_time(pid)),
      user_(static_cast<uint32_t>(procfs::number(pid, pid, "Uid"))) {
  std::string name = setting_in(environment, "CUDA_COREDUMP_FILE");
  if (trim(name).starts_with('|')) {
    const std::string_view command = trim(trim(name).substr(1));
    is_command_ = true;
    text_ = fmt::format("into the command `{}`", command);
    // The driver replaces no placeholder in a command.
    if (const std::string file = redirection_of(command); !file.empty())
      patterns_ = {from_folder_of(pid, without_wildcards(file))};
    return;
  }
  const std::string pattern = driver_pattern(name.empty() ? "core_%t_%h_%p.nvcudmp" : name, pid);
  const std::vector<std::string> present = paths_that_match(pattern);
  if (std::error_code ignored; !present.empty() && std::filesystem::is_fifo(present[0], ignored)) {
    text_ = "into the named pipe " + present[0];
    return;
  }
  text_ = "to " + pattern;
  patterns_ = {pattern, pattern + ".gz"};  // The flag gzip_compress packs it.
}

std::optional<File> DumpPlace::find() const {
  constexpr int64_t kSlack = 2'000'000'000;  // in nanoseconds
  std::optional<File> latest;
  for (const std::string& pattern : patterns_) {
    for (const std::string& path : paths_that_match(pattern)) {
      auto file = File::try_open(path);
      // The target has named the file, and pyext may run as root.
      if (!file || (::geteuid() != user_ && file->owner() != user_)) continue;
      const int64_t time = file->id().modified_ns;
      if (time + kSlack >= started_ns_ && (!latest || time >= latest->id().modified_ns))
        latest = std::move(file);
    }
  }
  return latest;
}

std::string command_to_open(const std::string& dump, int pid, int signal) {
  return fmt::format("pyext cuda-gdb {} {}", shell::quoted(link_of(pid, "exe").native()),
                     opening_arguments(host_core(pid, signal), dump));
}

std::string command_to_open(const std::string& dump) {
  return "pyext cuda-gdb " + opening_arguments("", dump);
}

}  // namespace pyext::cuda
