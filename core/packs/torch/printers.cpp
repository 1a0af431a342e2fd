#include "packs/torch/printers.h"

#include <array>

#include "inspect/values/native_values.h"
#include "packs/torch/autograd/summaries.h"
#include "packs/torch/c10_values.h"
#include "packs/torch/reader.h"

namespace pyext::torch {
namespace {

constexpr size_t kNumbersInSummary = 100;

Tensors& tensors_of(Values& values) {
  return values.reader<Reader>().tensors();
}

std::vector<ArrayHandle> handles_of(const std::vector<Address>& impls) {
  std::vector<ArrayHandle> handles;
  handles.reserve(impls.size());
  for (const Address impl : impls) handles.push_back({kTensorImpl, impl});
  return handles;
}

// What libstdc++'s optional and c10's ArrayRef look like.
template <class T>
struct Optional {
  T value;
  uint8_t present;
};
struct ArrayRef {
  Address data;
  uint64_t size;
};

ValueContent tensor_value(Values& values, Bytes bytes) {
  return tensors_of(values).read(leading<Address>(bytes));
}

ValueContent pointed_tensor(Values& values, Bytes bytes) {
  return tensors_of(values).read(values.memory().read<Address>(leading<Address>(bytes)));
}

ValueContent optional_tensor(Values& values, Bytes bytes) {
  if (!leading<Optional<Address>>(bytes).present) throw EmptyOptional();
  return tensor_value(values, bytes);
}

ValueContent tensor_array(Values& values, Bytes bytes) {
  const auto array = leading<ArrayRef>(bytes);
  return handles_of(
      values.memory().read_array<Address>(array.data, std::min(array.size, kLongestArrayList)));
}

ValueContent tensor_vector(Values& values, Bytes bytes) {
  const auto [begin, end] = leading<std::array<Address, 2>>(bytes);
  const uint64_t size = static_cast<uint64_t>(end - begin) / sizeof(Address);
  return handles_of(values.memory().read_array<Address>(begin, std::min(size, kLongestArrayList)));
}

ValueContent tensor_list(Values& values, Bytes bytes) {
  std::vector<Address> tensors;
  for (const auto& item :
       list_items(tensors_of(values), leading<Address>(bytes), kLongestArrayList)) {
    tensors.push_back(tensor_in_ivalue(tensors_of(values), item));
  }
  return handles_of(tensors);
}

ValueContent ivalue_tensor(Values& values, Bytes bytes) {
  const Address impl = tensor_in_ivalue(tensors_of(values), bytes);
  if (!impl)
    throw Error("this IValue holds no tensor, but {}.", ivalue_text(tensors_of(values), bytes));
  return tensors_of(values).read(impl);
}

template <bool kSymbolic>
std::string numbers_text(Values& values, Bytes bytes) {
  const auto array = leading<ArrayRef>(bytes);
  std::string text;
  for (const int64_t number :
       values.memory().read_array<int64_t>(array.data, std::min(array.size, kNumbersInSummary))) {
    text.append(text.empty() ? "" : ", ")
        .append(kSymbolic ? sym_int_text(number) : std::to_string(number));
  }
  return "[" + text + (array.size > kNumbersInSummary ? ", …]" : "]");
}

std::string optional_numbers_text(Values& values, Bytes bytes) {
  return leading<Optional<ArrayRef>>(bytes).present ? numbers_text<true>(values, bytes) : "nullopt";
}

std::string one_sym_int_text(Values& /*values*/, Bytes bytes) {
  return sym_int_text(leading<int64_t>(bytes));
}

template <std::string (*kText)(Tensors&, Bytes)>
std::string with_torch(Values& values, Bytes bytes) {
  return tensors_of(values).has_layout() ? kText(tensors_of(values), bytes) : "";
}

bool knows_engine(Values& values) {
  return tensors_of(values).has_layout() && tensors_of(values).layout().engine;
}

// Every kind of pointer starts with the object's address.
template <std::string (*kText)(autograd::Reader&, Address)>
std::string engine_object(Values& values, Bytes bytes) {
  if (!knows_engine(values)) return "";
  const auto object = leading<Address>(bytes);
  return object ? kText(values.reader<Reader>().autograd(), object) : "nullptr";
}

std::string edge_value_text(Values& values, Bytes bytes) {
  return knows_engine(values) ? autograd::edge_summary(values.reader<Reader>().autograd(), bytes)
                              : "";
}

std::string pointed_edge(autograd::Reader& reader, Address edge) {
  return autograd::edge_summary(
      reader, reader.memory().read_array<std::byte>(edge, reader.layout().edge.size));
}

}  // namespace

std::vector<Printer> printers() {
  return {
      {"at::Tensor(Base)?", tensor_value},
      {"c10::TensorImpl \\*|c10::intrusive_ptr<c10::TensorImpl(,[^*]*)?>", tensor_value},
      {"at::Tensor(Base)? \\*", pointed_tensor},
      {"std::optional<at::Tensor>", optional_tensor},
      {"c10::(HeaderOnly)?ArrayRef<at::Tensor>", tensor_array},
      {"std::vector<at::Tensor(, std::allocator<at::Tensor> ?)?>", tensor_vector},
      {"c10::List<(at::Tensor|std::optional<at::Tensor> ?)>", tensor_list},
      {"c10::IValue", ivalue_tensor, with_torch<ivalue_text>},
      {"c10::(HeaderOnly)?ArrayRef<long( int)?>", nullptr, numbers_text<false>},
      {"c10::ArrayRef<c10::SymInt>", nullptr, numbers_text<true>},
      {"c10::OptionalArrayRef<(long( int)?|c10::SymInt)>", nullptr, optional_numbers_text},
      {"c10::SymInt", nullptr, one_sym_int_text},
      {"c10::Scalar", nullptr, with_torch<scalar_text>},
      {.pattern = "(c10|torch::headeronly)::ScalarType",
       .text = with_torch<scalar_type_text>,
       .replaces_enumerator = true},
      {"c10::Device", nullptr, with_torch<device_text>},
      {"c10::DispatchKeySet", nullptr, with_torch<key_set_text>},
      {"torch::autograd::(Node|PyNode|AccumulateGrad|CppNode<[^*]*>|generated::[A-Za-z0-9_]+) \\*|"
       "(std::shared_ptr|c10::intrusive_ptr)<torch::autograd::Node(,[^*]*)?>",
       nullptr, engine_object<autograd::node_summary>,
       "torch::autograd::(Node|PyNode|AccumulateGrad|CppNode<[^*]*>|generated::[A-Za-z0-9_]+)"},
      {"torch::autograd::Edge", nullptr, edge_value_text},
      {"torch::autograd::Edge \\*", nullptr, engine_object<pointed_edge>},
      {"torch::autograd::NodeTask \\*", nullptr, engine_object<autograd::task_summary>,
       "torch::autograd::NodeTask"},
      {"torch::autograd::GraphTask \\*|std::(shared|weak)_ptr<(const )?torch::autograd::GraphTask( "
       "const)?>",
       nullptr, engine_object<autograd::graph_task_summary>, "torch::autograd::GraphTask"},
      {"torch::autograd::ReadyQueue \\*|std::shared_ptr<torch::autograd::ReadyQueue>", nullptr,
       engine_object<autograd::queue_summary>, "torch::autograd::ReadyQueue"},
  };
}

std::vector<AddressReader> address_readers() {
  return {{"a TensorImpl", tensor_value}, {"an at::Tensor", pointed_tensor}};
}

}  // namespace pyext::torch
