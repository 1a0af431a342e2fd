#include "packs/torch/holdings.h"

#include <algorithm>
#include <array>

#include "packs/torch/autograd/saved_tensors.h"
#include "packs/torch/python_referents.h"

namespace pyext::torch {
namespace {

constexpr std::string_view kGraphNode = "torch::autograd::Node";

constexpr std::string_view kStorageCategory = "tensor storage";
constexpr std::string_view kBookkeepingCategory = "tensor headers and autograd nodes";

constexpr uint64_t kUsualStorageSize = 96;

constexpr heap::Noun kPlainTensor{"tensor"};
constexpr heap::Noun kTensorWithGraph{"tensor", "which keeps its graph", "which keep their graphs"};
constexpr heap::Noun kSmallView{"tensor", "which is a view of a larger one",
                                "which are views of larger ones"};

class TensorHoldings final : public heap::HoldingsReader {
 public:
  TensorHoldings(Values& values, Tensors& tensors, autograd::Reader& graph)
      : types_(values.types()),
        tensors_(tensors),
        graph_(graph),
        saved_(values.process(), tensors, &values.types()),
        referents_(values.types(), tensors) {}

  bool describes(const cpython::Type& type) override {
    return Tensors::is_tensor(type) || is_storage(type) ||
           type.derives_from("torch._C._FunctionBase") ||
           (type.is_native() && types_.class_attribute(type.address, "next_functions"));
  }

  void describe(cpython::Object object, const cpython::Type& type,
                heap::Holdings& holdings) override {
    if (Tensors::is_tensor(type)) {
      describe_tensor_object(object, holdings);
    } else if (is_storage(type)) {
      for (const Address word : body_of<2>(object)) {
        if (is_a(word, kStorageImpl))
          holdings.refers_to(heap::NativeObject{kStorageImpl, word}, "");
      }
    } else if (const Address node = tensors_.node_behind(object)) {
      holdings.refers_to(heap::NativeObject{kGraphNode, node}, "");
    }
  }

  bool describe(heap::NativeObject object, heap::Holdings& holdings) override {
    if (object.type != kTensorImpl && object.type != kStorageImpl && object.type != kGraphNode)
      return false;
    if (!is_a(object.address, object.type)) throw ReadError(object.address, "a freed object");
    const auto size = tensors_.size_of(object.address);
    if (size)
      holdings.owns({.category = kBookkeepingCategory, .start = object.address, .bytes = *size});
    if (object.type == kTensorImpl) {
      describe_tensor(Remote<TensorImpl>(object.address), size.value_or(0), holdings);
    } else if (object.type == kStorageImpl) {
      describe_storage(Remote<StorageImpl>(object.address), size.value_or(kUsualStorageSize),
                       holdings);
    } else {
      describe_node(object.address, holdings);
    }
    return true;
  }

  bool allocates_little(const cpython::Type& type) override {
    constexpr std::array kSmallTypes{
        "torch.dtype", "torch.device", "torch.layout",       "torch.memory_format", "torch.qscheme",
        "torch.finfo", "torch.iinfo",  "torch._C.Generator", "torch._C._SymNode"};
    return std::ranges::any_of(kSmallTypes, [&](auto name) { return type.derives_from(name); });
  }

 private:
  static bool is_storage(const cpython::Type& type) {
    return type.derives_from("torch._C.StorageBase");
  }
  Memory& memory() { return tensors_.memory(); }
  bool is_a(Address object, std::string_view type) {
    return tensors_.rtti().type_of(object).is_a(type);
  }
  bool is_defined_tensor(Address impl) {
    return tensors_.is_tensor(impl) && !is_a(impl, "c10::UndefinedTensorImpl");
  }
  std::vector<Address> words_of(Address start, Address end) {
    constexpr size_t kMostMembers = 128;
    return start < end ? memory().words({start, end}, kMostMembers) : std::vector<Address>();
  }
  template <size_t kCount>
  std::array<Address, kCount> body_of(cpython::Object object) {
    return memory().read<std::array<Address, kCount>>(object +
                                                      types_.python().layout.object.header_size);
  }

  // The dicts of its two kinds of hook follow the tensor.
  void describe_tensor_object(cpython::Object object, heap::Holdings& holdings) {
    const Address impl = tensors_.impl_of(object);
    if (!is_defined_tensor(impl)) return;
    holdings.refers_to(heap::NativeObject{kTensorImpl, impl}, "");
    const auto body = body_of<4>(object);
    const size_t first_hook = body[0] == impl ? 1 : 2;
    if (const cpython::Object hooks(body.at(first_hook)); hooks)
      holdings.refers_to(hooks, "._backward_hooks");
    if (const cpython::Object hooks(body.at(first_hook + 1)); hooks)
      holdings.refers_to(hooks, "._post_accumulate_grad_hooks");
    holdings.counts_as(noun_for(Remote<TensorImpl>(impl)));
  }

  const heap::Noun& noun_for(Remote<TensorImpl> impl) {
    const Layout& l = tensors_.layout();
    const auto meta = memory().read(impl, l.tensor.autograd);
    if (meta && memory().read(meta, l.autograd.grad_fn)) return kTensorWithGraph;
    const auto storage = memory().read(impl, l.tensor.storage);
    const auto dtype = l.dtypes.find(memory().read(impl, l.tensor.dtype));
    if (!storage || dtype == l.dtypes.end()) return kPlainTensor;
    const uint64_t used =
        memory().read(impl, l.tensor.count) * tensor::DType::named(dtype->second).size;
    const auto whole = static_cast<uint64_t>(memory().read(storage, l.storage.size));
    return used > 0 && used <= whole / 2 ? kSmallView : kPlainTensor;
  }

  void describe_tensor(Remote<TensorImpl> impl, uint64_t size, heap::Holdings& holdings) {
    const Layout& l = tensors_.layout();
    if (const Address storage = memory().read(impl, l.tensor.storage))
      holdings.refers_to(heap::NativeObject{kStorageImpl, storage}, "");
    // A subclass such as DTensor has its data in the attributes of that object.
    if (const cpython::Object object = tensors_.object_of(impl)) holdings.refers_to(object, "");
    // Sparse, nested and batched tensors keep theirs in further tensors, as members.
    if (tensors_.rtti().type_of(impl).name != kTensorImpl) {
      const AddressRange members{l.tensor.keys.in(impl) + kWord, impl + size};
      for (const Address word : memory().words(members, size / kWord)) {
        if (is_defined_tensor(word)) holdings.refers_to(heap::NativeObject{kTensorImpl, word}, "");
      }
    }
    if (const auto meta = memory().read(impl, l.tensor.autograd)) describe_autograd(meta, holdings);
  }

  void describe_autograd(Remote<AutogradMeta> meta, heap::Holdings& holdings) {
    const Layout& l = tensors_.layout();
    if (const Address grad = memory().read(meta, l.autograd.grad); is_defined_tensor(grad))
      holdings.refers_to(heap::NativeObject{kTensorImpl, grad}, ".grad");
    if (const Address node = memory().read(meta, l.autograd.grad_fn))
      holdings.refers_to(heap::NativeObject{kGraphNode, node}, "");
    // The hooks lie between grad_fn and the flags, and what a view adds comes after those.
    const Address flags = l.autograd.requires_grad.in(meta);
    for (const cpython::Object hooks :
         referents_.hooks_of_tensor(words_of(l.autograd.grad_fn.in(meta) + kWord, flags)))
      holdings.refers_to(hooks, "");
    if (!is_a(meta, "torch::autograd::DifferentiableViewMeta")) return;
    const Address added(flags.value() / kWord * kWord);
    describe_bases(words_of(added, meta + tensors_.size_of(meta).value_or(0)), holdings);
  }

  // A view keeps its base in a std::optional<ViewInfo>. After the base come a pointer, a
  // std::function, and the flag that says whether any of them is there.
  void describe_bases(std::span<const Address> members, heap::Holdings& holdings) {
    constexpr size_t kFlag = 6;
    for (size_t i = 0; i + kFlag < members.size(); ++i) {
      if ((members[i + kFlag].value() & 0xff) == 1 && is_defined_tensor(members[i]))
        holdings.refers_to(heap::NativeObject{kTensorImpl, members[i]}, "");
    }
  }

  // A DataPtr has the data, its owner and that owner's deleter, and then the device.
  void describe_storage(Remote<StorageImpl> storage, uint64_t own_size, heap::Holdings& holdings) {
    const Layout& l = tensors_.layout();
    holdings.refers_to(referents_.wrapper(storage, words_of(l.storage.size.in(storage) + kWord,
                                                            storage + own_size)),
                       "");
    holdings.refers_to(
        referents_.lender(words_of(l.storage.data.in(storage), l.storage.size.in(storage))), "");
    const Address data = memory().read(storage, l.storage.data);
    const int64_t size = memory().read(storage, l.storage.size);  // negative if it is symbolic
    if (!data || size <= 0) return;
    const auto device = memory().read<OptionalDevice>(l.storage.data.in(storage) + (3 * kWord));
    std::string name = tensors_.device_name(device.type, device.index);
    if (name.starts_with("cpu")) name.clear();
    holdings.owns({kStorageCategory, std::move(name), data, static_cast<uint64_t>(size)});
  }

  void describe_node(Address node, heap::Holdings& holdings) {
    for (const Address next : graph_.next_nodes(node)) {
      if (next) holdings.refers_to(heap::NativeObject{kGraphNode, next}, "");
    }
    const Remote<Node> remote(node);
    if (is_a(node, "torch::autograd::AccumulateGrad"))
      holdings.refers_to(
          heap::NativeObject{kTensorImpl, memory().read(remote, graph_.layout().node.variable)},
          "");
    const autograd::Saved saved = saved_.of(node);
    for (const autograd::SavedTensor& each : saved.tensors)
      holdings.refers_to(heap::NativeObject{kTensorImpl, each.impl}, "");
    for (const cpython::Object packed : saved.packed) holdings.refers_to(packed, "");
    if (saved.context) holdings.refers_to(saved.context, "");
    const auto members = words_of(node + kWord, graph_.layout().node.variable.in(remote));
    for (const cpython::Object hooks : referents_.hooks_of_node(members))
      holdings.refers_to(hooks, "");
    // Where nodes count their own references, the top bit says that there is a Python object.
    if (!saved.context && !members.empty() && members[0].value() >> 63 != 0)
      holdings.refers_to(referents_.wrapper(node, members), "");
    const Address metadata = memory().read(remote, graph_.layout().node.anomaly);
    if (is_a(metadata, "torch::autograd::PyAnomalyMetadata"))
      holdings.refers_to(memory().read<cpython::Object>(metadata + graph_.layout().anomaly_dict),
                         "");
  }

  cpython::Types& types_;
  Tensors& tensors_;
  autograd::Reader& graph_;
  autograd::SavedTensors saved_;
  PythonReferents referents_;
};

}  // namespace

std::unique_ptr<heap::HoldingsReader> read_holdings(Values& values, Tensors& tensors,
                                                    autograd::Reader& graph) {
  return std::make_unique<TensorHoldings>(values, tensors, graph);
}

}  // namespace pyext::torch
