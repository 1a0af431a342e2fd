// CUDA: kernel launches, device frames, the device code in libraries, and the set-up.

#include "packs/pack.h"

#include <algorithm>

#include "packs/cuda/checks.h"
#include "packs/cuda/commands.h"
#include "packs/cuda/device_stack.h"
#include "packs/cuda/driver.h"
#include "packs/cuda/errors.h"
#include "packs/cuda/fat_binary.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::cuda {
namespace {

// "kernels.cu" for tmpxft_00001f2c_00000000-6_kernels.compute_90.cudafe1.cpp, which nvcc hands the
// host's compiler.
std::optional<std::string> file_given_to_nvcc(std::string_view name) {
  if (!name.ends_with(".cudafe1.cpp")) return std::nullopt;
  if (name.starts_with("tmpxft_")) name.remove_prefix(name.find('_', name.find('-')) + 1);
  return std::string(name.substr(0, std::min(name.rfind(".compute_"), name.rfind(".cudafe1")))) +
         ".cu";
}

std::optional<DeviceCode> device_code_from(const Binary& binary, std::string_view source) {
  if (!source.ends_with(".cu") && !source.ends_with(".cuh")) return std::nullopt;
  std::optional<Debugging> best;
  try {
    for_each_image(binary.elf(), [&](const Image& image) {
      const bool named = contains(image.file_names, base_name(source));
      if (!image.kernels.empty())
        best = std::max(best, {named ? image.debugging : Debugging::kNone});
    });
  } catch (const Error& error) {
    log::failure("read all of a library's device code", error);
  }
  if (!best) return std::nullopt;
  const bool has_lines = best != Debugging::kNone;
  return DeviceCode{has_lines, flag_of(has_lines ? *best : Debugging::kFull), "cuda-gdb"};
}

}  // namespace

Pack make_pack() {
  Pack pack;
  // cuda-gdb finds the driver's debugging interface by its symbols.
  pack.libraries_read_at_once = {"libcuda.so"};
  pack.original_source = file_given_to_nvcc;
  pack.device_code = device_code_from;
  pack.commands = commands();
  pack.extend_backtrace = add_device_stack;
  pack.diagnose = diagnose_cpp_error;
  pack.uses_gpu = has_gpu_open;
  pack.check_set_up = check_set_up;
  return pack;
}

}  // namespace pyext::cuda
