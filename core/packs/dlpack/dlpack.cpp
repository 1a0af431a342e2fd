#include "packs/dlpack/dlpack.h"

#include <array>

#include "packs/cuda/device_memory.h"

namespace pyext::dlpack {
namespace {

using namespace pyext::tensor;

// Both by the numbers of dlpack.h.
constexpr auto kDevices = std::to_array<std::string_view>(
    {"", "cpu", "cuda", "cuda_host", "opencl", "", "", "vulkan", "metal", "vpi", "rocm",
     "rocm_host", "ext_dev", "cuda_managed", "oneapi", "webgpu", "hexagon", "maia", "trn"});
constexpr auto kTypes = std::to_array<std::string_view>(
    {"int", "uint", "float", "handle", "bfloat", "complex", "bool", "float8_e3m4", "float8_e4m3",
     "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz",
     "float8_e8m0fnu", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"});
constexpr size_t kFirstTypeWithoutBits = 6;

DType dtype_of(const DLTensor& tensor) {
  std::string name(tensor.type_code < kTypes.size() ? kTypes.at(tensor.type_code) : "custom");
  if (tensor.type_code < kFirstTypeWithoutBits) name += std::to_string(tensor.type_bits);
  if (tensor.type_lanes != 1) name += fmt::format("x{}", tensor.type_lanes);
  const DType dtype = DType::named(name);
  return dtype.size * 8 == tensor.type_bits ? dtype : DType{name};
}

}  // namespace

View to_view(Memory& memory, const DLTensor& tensor, std::string kind) {
  const auto device = static_cast<size_t>(tensor.device_type);
  const auto rank = static_cast<size_t>(tensor.rank);
  if (device >= kDevices.size() || kDevices.at(device).empty() || rank > kMaxRank ||
      tensor.type_bits == 0 || tensor.type_lanes == 0) {
    throw ReadError(tensor.data, "not a DLTensor");
  }
  View view{std::move(kind), dtype_of(tensor), std::string(kDevices.at(device))};
  view.shape = memory.read_array<int64_t>(tensor.shape, rank);
  check_shape(view.shape, tensor.shape);
  view.data = tensor.data + tensor.byte_offset;
  view.strides = tensor.strides
                     ? in_bytes(memory.read_array<int64_t>(tensor.strides, rank), view.dtype.size)
                     : contiguous_strides(view.shape, view.dtype.size);
  if (view.device != "cpu" && !view.device.ends_with("_host")) {
    view.device += fmt::format(":{}", tensor.device_id);
    view.on_gpu = cuda::is_gpu_memory(view.device);
    view.why_no_values = cuda::why_out_of_reach(memory, view);
  }
  if (view.has_values() && view.dtype.size == 0) view.why_no_values = kOpaqueType;
  return view;
}

View read_tensor(Memory& memory, Address address, std::string kind) {
  return to_view(memory, memory.read<DLTensor>(address), std::move(kind));
}

}  // namespace pyext::dlpack
