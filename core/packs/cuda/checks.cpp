#include "packs/cuda/checks.h"

#include <algorithm>
#include <regex>
#include <set>

#include "inspect/symbols/loader.h"
#include "packs/cuda/driver.h"
#include "packs/cuda/fat_binary.h"
#include "support/environment.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

constexpr uint64_t kLargeDebugInfo = uint64_t{256} << 20;
// Less device code than this is quick for pyext to unpack, and for the driver to compile.
constexpr uint64_t kMuchDeviceCode = uint64_t{1} << 20;

using Version = std::pair<int, int>;

std::string in_manual(std::string_view section) {
  return fmt::format("NVIDIA's CUDA-GDB manual, {}", section);
}

std::string in_guide(std::string_view section) {
  return fmt::format("NVIDIA's CUDA Programming Guide, {}", section);
}

std::string version_text(Version version) {
  return fmt::format("{}.{}", version.first, version.second);
}

// The first version that a program prints which `pattern` matches.
std::optional<Version> ask(std::vector<std::string> command, const char* pattern) {
  const auto path = find_program(command[0]);
  if (!path) return std::nullopt;
  command[0] = *path;
  const std::string output = run_program(command, std::chrono::seconds(30)).output.substr(0, 4096);
  std::smatch found;
  if (!std::regex_search(output, found, std::regex(pattern))) return std::nullopt;
  return Version{std::stoi(found[1]), std::stoi(found[2])};
}

// nvcc leaves an image in every file that it compiles, with or without kernels. cuFFT has only such
// an empty one, and keeps its kernels elsewhere.
bool has_kernels(const ElfFile& elf) {
  bool found = false;
  for_each_image(elf, [&](const Image& image) {
    found = found || !image.kernels.empty() || !image.problem.empty();
  });
  return found;
}

class Examiner {
 public:
  Examiner(Stop* stop, Checks& checks) : stop_(stop), checks_(checks) {
    if (stop) variables_ = read_environment(stop->process());
  }

  void run() {
    if (stop_) libraries();
    if (!debugger_ && !toolkit_ && !driver_ && !has_device_code_) return;
    versions();
    wsl();
    settings();
  }

 private:
  std::string variable(const char* name) { return stop_ ? variables_[name] : environment(name); }

  void versions() {
    if (!driver_) {
      checks_.push_back(
          {"There is no NVIDIA driver: nvidia-smi is missing or finds none.",
           "Install one to run kernels. Host code and GPU dumps can be debugged without.",
           in_manual("Supported Platforms")});
    }
    const size_t before = checks_.size();
    if (debugger_ && driver_ && debugger_ != driver_) {
      checks_.push_back(
          {fmt::format("cuda-gdb is of CUDA {}, and the driver of {}. Half of the debugger is in "
                       "the driver.",
                       version_text(*debugger_), version_text(*driver_)),
           fmt::format("If it hangs or fails, use the cuda-gdb of {}.", version_text(*driver_)),
           in_manual("Release Notes")});
    }
    if (debugger_ && toolkit_ && debugger_ < toolkit_) {
      checks_.push_back(
          {fmt::format("cuda-gdb {} is older than nvcc {}, and may not read its code.",
                       version_text(*debugger_), version_text(*toolkit_)),
           "Put the toolkit's own cuda-gdb first on PATH.", in_manual("Release Notes")});
    }
    if (toolkit_ && driver_ && driver_ < toolkit_) {
      checks_.push_back(
          {fmt::format("nvcc {} is newer than the driver, of CUDA {}, which cannot {}.",
                       version_text(*toolkit_), version_text(*driver_),
                       driver_->first < toolkit_->first ? "run its code" : "compile its PTX"),
           "Update the driver, or build with the older toolkit.",
           "NVIDIA's CUDA Compatibility guide, Minor Version Compatibility"});
    }
    if (driver_ && checks_.size() == before)
      checks_.push_back({fmt::format("The CUDA tools on PATH fit the driver, of CUDA {}.",
                                     version_text(*driver_))});
  }

  void wsl() {
    if (variable("WSL_DISTRO_NAME").empty() && !is_wsl()) return;
    checks_.push_back(
        {"This is WSL2, where GPU debugging is off until Windows allows it, and where cuda-gdb "
         "13.1 and later cannot attach.",
         R"(In Windows, set the DWORD HKEY_LOCAL_MACHINE\SOFTWARE\NVIDIA Corporation\GPUDebugger\EnableInterface to 1. Start the program with `pyext cuda-gdb -- python …`.)",
         in_manual("Supported Platforms")});
  }

  void settings() {
    if (variable("CUDA_MODULE_LOADING") == "EAGER") {
      checks_.push_back(
          {"CUDA_MODULE_LOADING is EAGER, so the first CUDA call loads every kernel, and cuda-gdb "
           "reads each.",
           "Set CUDA_MODULE_LOADING=LAZY.", in_guide("Lazy Loading")});
    } else if (variable("CUDA_MODULE_LOADING").empty() && driver_ && *driver_ < Version{12, 2}) {
      checks_.push_back(
          {"CUDA_MODULE_LOADING is not set, and this driver then loads every kernel at the first "
           "CUDA call.",
           "Set CUDA_MODULE_LOADING=LAZY.", in_guide("Lazy Loading")});
    }
    if (variable("CUDA_LAUNCH_BLOCKING") == "1") {
      checks_.push_back(
          {"CUDA_LAUNCH_BLOCKING is 1: slower, but a kernel's fault shows at its Python line."});
    }
  }

  void libraries() {
    for (Library& library : stop_->process().libraries().all()) {
      const Binary* binary = library.is_loaded() ? library.binary() : nullptr;
      if (!binary) continue;
      const Elf64_Shdr* dwarf = binary->elf().section(".debug_info");
      if (dwarf && dwarf->sh_size >= kLargeDebugInfo) {
        checks_.push_back(
            {fmt::format("{} has {} MB of debug info, which a debugger takes long to read.",
                         library.name(), with_commas(dwarf->sh_size >> 20)),
             "Start the debugger with `pyext gdb` or `pyext cuda-gdb`. Build without -g and -G, "
             "and give only the files that you need to `pyext debuginfo`.",
             in_manual("Debug Compilation")});
      }
      if (!cuda::has_device_code(binary->elf())) continue;
      has_device_code_ = true;
      if (gpu_) device_code(library, static_cast<uint32_t>((gpu_->first * 10) + gpu_->second));
    }
  }

  // Machine code runs on later GPUs of its major number, and PTX on all later ones, but with an "a"
  // on only its own.
  void device_code(Library& library, uint32_t gpu) try {
    bool has_code = false;
    bool has_ptx = false;
    std::set<std::string> built;
    for_each_image(
        library.binary()->elf(),
        [&](const Image& image) {
          built.insert(image.architecture);
          if (image.number > gpu || (image.architecture.ends_with('a') && image.number != gpu))
            return;
          has_ptx = has_ptx || image.is_ptx;
          has_code = has_code || (!image.is_ptx && image.number / 10 == gpu / 10);
        },
        true);
    if (has_code || built.empty()) return;
    const bool is_small = device_code_size(library.binary()->elf()) < kMuchDeviceCode;
    if (is_small && !has_kernels(library.binary()->elf())) return;
    if (is_small && has_ptx) {
      checks_.push_back(
          {fmt::format("{} has a little PTX, which the driver compiles for this GPU, sm_{}.",
                       library.name(), gpu)});
      return;
    }
    checks_.push_back(
        {fmt::format("{} has no code for this GPU, sm_{}, but only {}. {}", library.name(), gpu,
                     list_of({built.begin(), built.end()}),
                     has_ptx
                         ? "The driver compiles its PTX at the start, which can take many minutes."
                         : "Its kernels cannot run."),
         fmt::format("Use a build for sm_{}, as with TORCH_CUDA_ARCH_LIST={}.{}.", gpu, gpu / 10,
                     gpu % 10),
         in_manual("Compiling For Specific GPU architectures")});
  } catch (const Error& error) {
    checks_.push_back(
        {fmt::format("The device code of {} is damaged: {}", library.name(), error.what()),
         "Install it again.", in_manual("Compiling the Application")});
  }

  Stop* stop_;
  Checks& checks_;
  std::map<std::string, std::string> variables_;
  bool has_device_code_ = false;
  std::optional<Version> debugger_ =
      ask({"cuda-gdb", "--version"}, R"((?:cuda-gdb |Debugger\s+)(\d\d?)\.(\d\d?))");
  std::optional<Version> toolkit_ = ask({"nvcc", "--version"}, R"(release (\d\d?)\.(\d\d?))");
  std::optional<Version> driver_ =
      ask({"nvidia-smi"}, R"(CUDA (?:UMD )?Version *: *(\d\d?)\.(\d\d?))");
  std::optional<Version> gpu_ =
      ask({"nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"}, R"(^(\d\d?)\.(\d))");
};

}  // namespace

void check_set_up(Stop* stop, Checks& checks) {
  Examiner(stop, checks).run();
}

}  // namespace pyext::cuda
