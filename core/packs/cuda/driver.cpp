#include "packs/cuda/driver.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "platform/linux/procfs.h"
#include "support/environment.h"
#include "support/file.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

constexpr std::string_view kGpuFile = "/dev/nvidia";  // and then its number
constexpr const char* kWslGpuFile = "/dev/dxg";

}  // namespace

std::string setting_in(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

bool launches_block(const Environment& environment) {
  return setting_in(environment, "CUDA_LAUNCH_BLOCKING") == "1";
}

bool has_driver() {
  std::vector<std::string> signs{"/dev/nvidiactl", "/proc/driver/nvidia", "/dev/nvgpu",
                                 "/usr/lib/wsl/lib/libcuda.so.1"};
  const std::string folders = environment("LD_LIBRARY_PATH");
  for (const std::string_view folder : split(folders, ':')) {
    if (!folder.empty()) signs.push_back(fmt::format("{}/libcuda.so.1", folder));
  }
  return std::ranges::any_of(
      signs, [](const std::string& path) { return ::access(path.c_str(), F_OK) == 0; });
}

bool is_wsl() {
  return contains(read_file("/proc/sys/kernel/osrelease").value_or(""), "microsoft");
}

std::map<int, std::string> open_files(int pid) {
  std::map<int, std::string> files;
  for (const int descriptor : procfs::descriptors(pid)) {
    std::error_code ignored;
    files[descriptor] =
        std::filesystem::read_symlink(fmt::format("/proc/{}/fd/{}", pid, descriptor), ignored);
  }
  return files;
}

bool has_gpu_open(int pid) {
  return std::ranges::any_of(open_files(pid), [](const auto& file) {
    const std::string_view path = file.second;
    return path == kWslGpuFile || path.starts_with("/dev/nvgpu/") ||
           (path.starts_with(kGpuFile) && parse_unsigned(path.substr(kGpuFile.size())));
  });
}

}  // namespace pyext::cuda
