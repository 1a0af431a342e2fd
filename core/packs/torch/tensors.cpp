#include "packs/torch/tensors.h"

#include <cmath>

#include "packs/cuda/device_memory.h"
#include "packs/torch/identify.h"
#include "packs/torch/properties.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

constexpr uint32_t kCustomSizes = 2;  // of TensorImpl::SizesStridesPolicy

struct ClassSizes {
  std::unordered_map<Address, std::optional<uint64_t>> by_table;
};

tensor::View without_shape(std::string why) {
  return {.kind = "Tensor", .device = "", .has_shape = false, .why_no_values = std::move(why)};
}

[[noreturn]] void reject(Address impl, std::string_view why) {
  log::debug(
      "rejected the layout for the tensor at {}, whose {}. If torch is a build of your own, "
      "run `pyext layout PYTHON`",
      hex(impl), why);
  throw ReadError(impl, fmt::format("a tensor whose {}: damaged, or of another layout", why));
}

}  // namespace

bool Tensors::has_layout() {
  if (layout_ || !why_no_layout_.empty()) return layout_.has_value();
  try {
    layout_ = find_layout(process_, types_ ? &types_->python() : nullptr);
  } catch (const Error& error) {
    why_no_layout_ = error.what();
  }
  return layout_.has_value();
}

const Layout& Tensors::layout() {
  if (has_layout() && layout_) return *layout_;
  throw Error(why_no_layout_);
}

tensor::View Tensors::read(Address address) {
  if (!is_tensor(address))
    throw ReadError(address, address ? "not a tensor, or a freed one" : "a null pointer");
  if (rtti_.type_of(address).is_a("c10::UndefinedTensorImpl"))
    return without_shape("it is undefined");
  if (!has_layout()) return without_shape(why_no_layout_);
  const Layout& l = layout();
  const Remote<TensorImpl> impl(address);
  const auto dtype = l.dtypes.find(memory().read(impl, l.tensor.dtype));
  const OptionalDevice device = memory().read(impl, l.tensor.device);
  if (dtype == l.dtypes.end()) reject(impl, "dtype is unknown");
  if (device.present > 1) reject(impl, "device is impossible");
  tensor::View view{"Tensor", tensor::DType::named(dtype->second),
                    device.present ? device_name(device.type, device.index) : ""};
  view.on_gpu = cuda::is_gpu_memory(view.device);
  read_shape(impl, view);
  read_autograd(impl, view);
  view.why_no_values = why_no_values(impl, view);
  view.properties = &properties();
  view.has_exact_layout = false;
  if (view.has_values()) read_storage(impl, view);
  if (!view.has_values() && view.on_gpu && is_plain(impl, view)) {
    tensor::View located = view;
    read_storage(impl, located);
    view.data = located.data;
    view.has_exact_layout = located.has_exact_layout;
  }
  return view;
}

// Whether its storage and strides say where its elements are.
bool Tensors::is_plain(Remote<TensorImpl> impl, const tensor::View& view) {
  const uint64_t keys = memory().read(impl, layout().tensor.keys);
  return view.has_shape && view.dtype.size > 0 && rtti_.type_of(impl).name == kTensorImpl &&
         !layout().has_key(keys, "Python") && !layout().has_key(keys, "ZeroTensor");
}

tensor::View Tensors::read_bytes_of(Address address) {
  // In every release, the count of strong references follows the pointer to the virtual table.
  if (!rtti_.type_of(address).is_a(kStorageImpl) || memory().read<uint32_t>(address + kWord) == 0)
    throw ReadError(address, "a freed storage");
  const Remote<StorageImpl> storage(address);
  return {.kind = "Storage",
          .dtype = tensor::DType::named("uint8"),
          .shape = {memory().read(storage, layout().storage.size)},
          .data = memory().read(storage, layout().storage.data),
          .strides = {1}};
}

// The tensor follows the object's header; in older releases, after the flag of a MaybeOwned.
Address Tensors::impl_of(cpython::Object tensor) {
  const auto words =
      memory().read<std::array<Address, 2>>(tensor + types_->python().layout.object.header_size);
  return is_tensor(words[1]) ? words[1] : words[0];
}

tensor::View Tensors::read(cpython::Object object, const cpython::Type& type) {
  tensor::View view = read(impl_of(object));
  view.kind = type.name;
  return view;
}

std::string Tensors::device_name(uint8_t type, int8_t index) {
  const auto known = layout().devices.find(type);
  std::string name =
      known == layout().devices.end() ? fmt::format("device{}", type) : known->second;
  return index < 0 ? name : fmt::format("{}:{}", name, int{index});
}

void Tensors::read_shape(Remote<TensorImpl> impl, tensor::View& view) {
  const auto& l = layout().tensor;
  view.has_shape = memory().read(impl, l.policy) < kCustomSizes && !memory().read(impl, l.symbolic);
  if (!view.has_shape) return;
  const uint64_t rank = memory().read(impl, l.rank);
  if (rank > tensor::kMaxRank) reject(impl, "number of dimensions is impossible");
  const Address sizes = rank <= l.inline_rank ? l.sizes.in(impl) : memory().read(impl, l.sizes);
  const Address strides = sizes + (std::max(rank, l.inline_rank) * sizeof(int64_t));
  view.shape = memory().read_array<int64_t>(sizes, rank);
  view.strides = tensor::in_bytes(memory().read_array<int64_t>(strides, rank), view.dtype.size);
  tensor::check_shape(view.shape, impl);
  if (view.count() != memory().read(impl, l.count)) reject(impl, "sizes do not give its count");
}

std::string Tensors::why_no_values(Remote<TensorImpl> impl, const tensor::View& view) {
  const Layout& l = layout();
  const std::string& type = rtti_.type_of(impl).name;
  const uint64_t keys = memory().read(impl, l.tensor.keys);
  if (contains(type, "Sparse")) return "it is sparse";
  if (contains(type, "QTensor")) return "it is quantized";
  if (contains(type, "Nested") || l.has_key(keys, "NestedTensorCPU") ||
      l.has_key(keys, "NestedTensorCUDA")) {
    return "it is nested";
  }
  if (contains(type, "Batched")) return "it is batched by vmap";
  if (!view.has_shape) return "its shape is symbolic";
  if (type != "c10::TensorImpl") return fmt::format("it is an {}", type);
  if (view.device == "meta") return "a meta tensor has no data";
  if (l.has_key(keys, "Python")) return "its class defines them, with __torch_dispatch__";
  if (l.has_key(keys, "ZeroTensor")) return "it stands for zeros, and has no data";
  if (!view.device.starts_with("cpu")) {
    if (std::string why = cuda::why_out_of_reach(memory(), view); !why.empty()) return why;
  }
  return view.dtype.size == 0 ? std::string(tensor::kOpaqueType) : "";
}

void Tensors::read_storage(Remote<TensorImpl> impl, tensor::View& view) {
  const Layout& l = layout();
  const uint64_t keys = memory().read(impl, l.tensor.keys);
  view.conjugate = l.has_key(keys, "Conjugate");
  view.negative = l.has_key(keys, "Negative");
  view.has_exact_layout = view.count() == 0;
  if (view.count() == 0) return;
  const auto storage = memory().read(impl, l.tensor.storage);
  if (!rtti_.type_of(storage).is_a("c10::StorageImpl")) {
    view.why_no_values = "its storage is damaged or freed";
    return;
  }
  const auto size = static_cast<long double>(view.dtype.size);
  const int64_t offset = memory().read(impl, l.tensor.storage_offset);
  long double end = (static_cast<long double>(offset) + 1) * size;
  for (size_t i = 0; i < view.shape.size(); ++i) {
    end += static_cast<long double>(view.shape[i] - 1) *
           std::abs(static_cast<long double>(view.strides[i]));
  }
  const Address data = memory().read(storage, l.storage.data);
  // FSDP, among others, frees a parameter's memory by resizing its storage.
  if (!data || offset < 0 ||
      end > static_cast<long double>(memory().read(storage, l.storage.size))) {
    view.why_no_values = "its storage is smaller than its shape needs";
  } else {
    view.has_exact_layout = true;
  }
  view.owner = {kStorageImpl, storage};
  view.owner_marks = {storage, l.storage.data.in(storage)};
  view.data = data + (static_cast<uint64_t>(offset) * view.dtype.size);
  view.starts_within_storage = offset != 0;
}

void Tensors::read_autograd(Remote<TensorImpl> impl, tensor::View& view) {
  const Layout& l = layout();
  const auto meta = memory().read(impl, l.tensor.autograd);
  if (!rtti_.type_of(meta).is_a("torch::autograd::AutogradMeta")) return;
  const Address node = memory().read(meta, l.autograd.grad_fn);
  view.requires_grad = node || memory().read(meta, l.autograd.requires_grad);
  view.node = node;
  if (node) view.grad_fn = node_name(node);
  const Address grad = memory().read(meta, l.autograd.grad);
  if (!rtti_.type_of(grad).is_a("c10::UndefinedTensorImpl")) view.grad = {kTensorImpl, grad};
}

// That of a C++ node starts with the pointer. That of a Python Function has it further on.
Address Tensors::node_behind(cpython::Object object) {
  const cpython::Type& type = types_->of(object);
  const auto& l = types_->python().layout;
  const auto size = std::clamp<int64_t>(memory().read(type.address, l.type.basic_size), 0, 1024);
  for (const Address word :
       memory().words({object + l.object.header_size, object + static_cast<uint64_t>(size)}, 128)) {
    if (rtti_.type_of(word).is_a("torch::autograd::Node") && node_name(word).ends_with(type.name))
      return word;
  }
  return {};
}

std::string Tensors::node_name(Address node) {
  const DynamicType& type = rtti_.type_of(node);
  if (!type.is_a("torch::autograd::Node")) return ReadError(node, "not a node").what();
  constexpr std::string_view kGenerated = "torch::autograd::generated::";
  if (type.name.starts_with(kGenerated)) return type.name.substr(kGenerated.size());
  const cpython::Object context = context_of(node);
  return context ? types_->of(context).name : type.name;
}

// That pointer has moved between releases, but it is the node's first to such an object.
cpython::Object Tensors::context_of(Address node) {
  if (!types_ || rtti_.type_of(node).name != "torch::autograd::PyNode") return {};
  constexpr uint64_t kLargestNode = 512;
  for (uint64_t tried = 0; tried < kLargestNode; tried += sizeof(Address)) {
    const uint64_t offset = (function_offset_ + tried) % kLargestNode;
    try {
      const auto function = memory().read<cpython::Object>(node + offset);
      if (!types_->of(function).derives_from("torch._C._FunctionBase")) continue;
      function_offset_ = offset;
      return function;
    } catch (const ReadError& error) {
      log::trace("a word of a node is not its Python function: {}", error.what());
    }
  }
  return {};
}

// The pointer comes just before the sizes. Older releases keep a flag in its lowest bit.
cpython::Object Tensors::object_of(Address impl) {
  const Address slot = layout().tensor.rank.in(Remote<TensorImpl>(impl)) - kWord;
  const cpython::Object object(Address(memory().read<uint64_t>(slot) & ~uint64_t{1}));
  if (!types_ || !object) return {};
  try {
    if (is_tensor(types_->of(object)) && impl_of(object) == impl) return object;
  } catch (const ReadError& error) {
    log::trace("a tensor's Python object is being made or freed: {}", error.what());
  }
  return {};
}

// Both kinds of class start with a virtual destructor, whose second entry also frees the object.
std::optional<uint64_t> Tensors::size_of(Address object) {
  constexpr uint64_t kLargestObject = 16384;
  const auto table = memory().read<Address>(object);
  const auto [entry, is_new] = process_.lasting<ClassSizes>().by_table.try_emplace(table);
  if (is_new) {
    const auto size =
        process_.architecture().deleted_size(memory(), memory().read<Address>(table + kWord));
    if (size && *size % kWord == 0 && *size <= kLargestObject) entry->second = size;
  }
  return entry->second;
}

}  // namespace pyext::torch
