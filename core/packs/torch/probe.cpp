#include "packs/torch/probe.h"

#include <array>
#include <filesystem>

#include "packs/torch/identify.h"
#include "packs/torch/layout.h"
#include "platform/arch/architecture.h"
#include "support/environment.h"
#include "support/folders.h"
#include "support/log.h"
#include "support/new_file.h"
#include "support/subprocess.h"
#include "support/temporary_folder.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kTimeout(900);

// Importing torch would take seconds, and need all of its dependencies.
constexpr std::string_view kFindTorch =
    "import importlib.util as u, sys; s = u.find_spec('torch'); "
    "print('', sys.prefix, s.submodule_search_locations[0] if s else '', '', sep='\\0')";

// tools/layouts/torch_distributed_probe.cpp declares what it needs of these.
constexpr std::array kReplacedHeaders{
    "ATen/ATen.h",
    "ATen/cuda/CUDAContext.h",
    "ATen/cuda/CUDAEvent.h",
    "ATen/cuda/MemPool.h",
    "c10/cuda/CUDACachingAllocator.h",
    "c10/cuda/CUDAGuard.h",
    "c10/cuda/CUDAStream.h",
    "gloo/algorithm.h",
    "gloo/common/error.h",
    "gloo/context.h",
    "gloo/rendezvous/store.h",
    "gloo/transport/device.h",
    "nccl.h",
    "torch/csrc/distributed/c10d/NCCLUtils.hpp",
    "torch/csrc/distributed/c10d/cuda/CUDAEventCache.hpp",
    "torch/csrc/distributed/c10d/intra_node_comm.hpp",
    "torch/csrc/distributed/c10d/reducer.hpp",
    "torch/csrc/distributed/c10d/symm_mem/intra_node_comm.hpp",
};

struct Install {
  fs::path package;
  fs::path prefix;  // conda keeps headers and libraries under it, outside the package

  fs::path holding(const fs::path& part) const {
    for (const fs::path& root : {package, prefix}) {
      if (fs::exists(root / part)) return root;
    }
    throw Error("the torch in {} has no {}. Use a full install of it.", package.string(),
                part.string());
  }
};

Install find_install(const std::string& python) {
  const ProgramResult result = run_program({python, "-c", std::string(kFindTorch)}, kTimeout);
  const auto answer = split(result.output, '\0');
  if (!result.succeeded || answer.size() != 4) {
    throw Error("{} did not run as a Python does. Give the interpreter that has torch.", python);
  }
  if (answer[2].empty()) throw Error("{} has no torch. Give the interpreter that has it.", python);
  return {answer[2], answer[1]};
}

std::string first_error(std::string_view output) {
  for (const std::string_view line : split(output, '\n')) {
    if (contains(line, "error") || contains(line, "undefined")) return shortened(line, 300);
  }
  return shortened(trim(output), 300);
}

struct Build {
  Install install;
  fs::path libraries;
  bool cxx11_abi = true;
};

// Compiles the probe `source` and runs it. The `options` come before torch's include folder.
ProgramResult run_probe(const Build& build, std::string_view source,
                        const std::vector<std::string>& options) {
  const std::string compiler = environment("CXX").empty() ? "c++" : environment("CXX");
  if (!contains(compiler, "/") && !find_program(compiler)) {
    throw Error("making a layout takes a C++20 compiler. Install g++, or set CXX.");
  }
  const TemporaryFolder folder;
  const std::string program = folder.path() + "/probe";
  const std::string headers = (build.install.holding("include/c10") / "include").string();
  std::vector<std::string> command{compiler};
  command.insert(command.end(), options.begin(), options.end());
  // The headers define functions that call into libtorch. The probe calls none, and drops them.
  command.insert(command.end(),
                 {"-std=c++20", "-w", "-fno-access-control", "-ffunction-sections",
                  "-fdata-sections", fmt::format("-D_GLIBCXX_USE_CXX11_ABI={:d}", build.cxx11_abi),
                  "-I" + headers, fmt::format("{}/{}", share_folder(), source), "-o", program,
                  (build.libraries / "libc10.so").string(),
                  "-Wl,--gc-sections,--unresolved-symbols=ignore-all,--disable-new-dtags",
                  "-Xlinker", "-rpath", "-Xlinker",
                  build.libraries.string() + ":" + (build.install.prefix / "lib").string()});
  const ProgramResult result = run_program(command, kTimeout);
  return result.succeeded ? run_program({program}, kTimeout) : result;
}

std::string main_sections(const Build& build) {
  ProgramResult result = run_probe(build, "torch_probe.cpp", {});
  // Tensors can be read even if the autograd engine is another one.
  if (!result.succeeded) result = run_probe(build, "torch_probe.cpp", {"-DWITHOUT_ENGINE"});
  if (!result.succeeded) {
    throw Error("this torch differs too much from those that pyext knows: {}",
                first_error(result.output));
  }
  return result.output;
}

// Throws an Error with the compiler's first complaint.
std::string distributed_section(const Build& build) {
  const TemporaryFolder empty;
  for (const std::string_view header : kReplacedHeaders) {
    const fs::path path = fs::path(empty.path()) / header;
    fs::create_directories(path.parent_path());
    replace_file(path, "");
  }
  // With a PLT, the loader would reject the calls into libtorch that the linker has left open.
  std::vector<std::string> options{"-I" + empty.path(), "-fno-plt"};
  ProgramResult result = run_probe(build, "torch_distributed_probe.cpp", options);
  if (!result.succeeded) {
    log::debug("leaving out ProcessGroupNCCL: {}", first_error(result.output));
    options.emplace_back("-DWITHOUT_NCCL");
    result = run_probe(build, "torch_distributed_probe.cpp", options);
  }
  if (!result.succeeded) throw Error("{}", first_error(result.output));
  return result.output;
}

}  // namespace

std::string learn_layout(const ProbeOptions& options) {
  const Install install = find_install(options.python);
  const auto version = version_in_module(read_file(install.package / "version.py").value_or(""));
  if (!version) throw Error("{}/version.py gives no version.", install.package.string());
  const fs::path libraries = install.holding("lib/libc10.so") / "lib";
  const Binary c10(ElfFile(File::open(libraries / "libc10.so")));
  const bool cxx11_abi = options.cxx11_abi.value_or(uses_cxx11_abi(c10));

  const Build build{install, libraries, cxx11_abi};
  std::string sections = main_sections(build);
  std::string shortfall;
  try {
    sections += distributed_section(build);
  } catch (const Error& error) {
    shortfall = fmt::format(" It does not cover torch.distributed: {}", error.what());
  }
  const std::string document = layout_document(sections, *version, cxx11_abi);
  parse_layout(document, "the probe's output");
  std::string path = options.output;
  if (path.empty()) {
    std::error_code ignored;  // Writing the file then fails, with the better message.
    fs::create_directories(data_folder() + "/layouts", ignored);
    path = users_layout_path(*version, {cxx11_abi, host_architecture().name()});
  }
  replace_file(path, document);
  return fmt::format("Saved the layout of torch {} to {}.{}", *version, path, shortfall);
}

}  // namespace pyext::torch
