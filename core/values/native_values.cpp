#include "values/native_values.h"

#include <array>

#include "autograd/summaries.h"
#include "base/log.h"
#include "base/text.h"
#include "target/omitted_reads.h"
#include "tensor/dlpack.h"
#include "tensor/format.h"
#include "torch/c10_values.h"

namespace pyext {
namespace {

using Tensors = std::vector<Address>;

constexpr size_t kMostItems = 100'000;
constexpr size_t kTensorsInSummary = 8;
constexpr size_t kNumbersInSummary = 100;

template <class T>
T first(Bytes bytes) {
  return Cursor(bytes, "the value").read<T>();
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

Value tensor_value(Values& values, Bytes bytes) {
  return values.torch().read(first<Address>(bytes));
}

Value pointed_tensor(Values& values, Bytes bytes) {
  return values.torch().read(values.memory().read<Address>(first<Address>(bytes)));
}

Value optional_tensor(Values& values, Bytes bytes) {
  if (!first<Optional<Address>>(bytes).present) throw Error("nullopt");
  return tensor_value(values, bytes);
}

Value tensor_array(Values& values, Bytes bytes) {
  const auto array = first<ArrayRef>(bytes);
  return values.memory().read_array<Address>(array.data, std::min(array.size, kMostItems));
}

Value tensor_vector(Values& values, Bytes bytes) {
  const auto [begin, end] = first<std::array<Address, 2>>(bytes);
  const uint64_t size = static_cast<uint64_t>(end - begin) / sizeof(Address);
  return values.memory().read_array<Address>(begin, std::min(size, kMostItems));
}

Value tensor_list(Values& values, Bytes bytes) {
  Tensors tensors;
  for (const auto& item : torch::list_items(values.torch(), first<Address>(bytes), kMostItems)) {
    tensors.push_back(torch::tensor_in_ivalue(values.torch(), item));
  }
  return tensors;
}

Value ivalue_tensor(Values& values, Bytes bytes) {
  const Address impl = torch::tensor_in_ivalue(values.torch(), bytes);
  if (!impl)
    throw Error("this IValue holds no tensor, but {}.", torch::ivalue_text(values.torch(), bytes));
  return values.torch().read(impl);
}

Value dl_tensor(Values& values, Bytes bytes) {
  return tensor::from_dlpack(values.memory(), first<tensor::DLTensor>(bytes));
}

template <uint64_t kOffset>
Value pointed_dl_tensor(Values& values, Bytes bytes) {
  Memory& memory = values.memory();
  return tensor::from_dlpack(memory,
                             memory.read<tensor::DLTensor>(first<Address>(bytes) + kOffset));
}

Value python_object(Values& /*values*/, Bytes bytes) {
  return first<cpython::Object>(bytes);
}

template <bool kSymbolic>
std::string numbers_text(Values& values, Bytes bytes) {
  const auto array = first<ArrayRef>(bytes);
  std::string text;
  for (const int64_t number :
       values.memory().read_array<int64_t>(array.data, std::min(array.size, kNumbersInSummary))) {
    text.append(text.empty() ? "" : ", ")
        .append(kSymbolic ? torch::sym_int_text(number) : std::to_string(number));
  }
  return "[" + text + (array.size > kNumbersInSummary ? ", …]" : "]");
}

std::string optional_numbers_text(Values& values, Bytes bytes) {
  return first<Optional<ArrayRef>>(bytes).present ? numbers_text<true>(values, bytes) : "nullopt";
}

std::string sym_int_text(Values& /*values*/, Bytes bytes) {
  return torch::sym_int_text(first<int64_t>(bytes));
}

template <std::string (*kText)(torch::Tensors&, Bytes)>
std::string with_torch(Values& values, Bytes bytes) {
  return values.torch().has_layout() ? kText(values.torch(), bytes) : "";
}

bool knows_engine(Values& values) {
  return values.torch().has_layout() && values.torch().layout().engine;
}

// Every kind of pointer starts with the object's address.
template <std::string (*kText)(autograd::Reader&, Address)>
std::string engine_object(Values& values, Bytes bytes) {
  if (!knows_engine(values)) return "";
  const auto object = first<Address>(bytes);
  return object ? kText(values.autograd(), object) : "nullptr";
}

std::string edge_text(Values& values, Bytes bytes) {
  return knows_engine(values) ? autograd::edge_summary(values.autograd(), bytes) : "";
}

std::string pointed_edge(autograd::Reader& reader, Address edge) {
  return autograd::edge_summary(
      reader, reader.memory().read_array<std::byte>(edge, reader.layout().edge.size));
}

struct Printer {
  std::string_view pattern;
  Value (*value)(Values&, Bytes) = nullptr;
  std::string (*text)(Values&, Bytes) = nullptr;  // if null, the text is that of the value
};

constexpr auto kPrinters = std::to_array<Printer>({
    {"at::Tensor(Base)?", tensor_value},
    {"c10::TensorImpl \\*|c10::intrusive_ptr<c10::TensorImpl(,[^*]*)?>", tensor_value},
    {"at::Tensor(Base)? \\*", pointed_tensor},
    {"std::optional<at::Tensor>", optional_tensor},
    {"c10::(HeaderOnly)?ArrayRef<at::Tensor>", tensor_array},
    {"std::vector<at::Tensor(, std::allocator<at::Tensor> ?)?>", tensor_vector},
    {"c10::List<(at::Tensor|std::optional<at::Tensor> ?)>", tensor_list},
    {"c10::IValue", ivalue_tensor, with_torch<torch::ivalue_text>},
    {"DL(Managed)?Tensor", dl_tensor},
    {"DL(Managed)?Tensor \\*", pointed_dl_tensor<0>},
    {"DLManagedTensorVersioned \\*", pointed_dl_tensor<tensor::kVersionedTensorOffset>},
    {"tvm::ffi::Tensor", pointed_dl_tensor<tensor::kTvmTensorOffset>},
    {"(_object|PyObject) \\*", python_object},
    {"pybind11::(handle|object|none|bool_|int_|float_|str|bytes|bytearray|tuple|list|dict|set|"
     "frozenset|slice|args|kwargs|function|module_|type|sequence|iterable|iterator|capsule|buffer|"
     "memoryview|array|array_t<[^*]*>)",
     python_object},
    {"c10::(HeaderOnly)?ArrayRef<long( int)?>", nullptr, numbers_text<false>},
    {"c10::ArrayRef<c10::SymInt>", nullptr, numbers_text<true>},
    {"c10::OptionalArrayRef<(long( int)?|c10::SymInt)>", nullptr, optional_numbers_text},
    {"c10::SymInt", nullptr, sym_int_text},
    {"c10::Scalar", nullptr, with_torch<torch::scalar_text>},
    {"(c10|torch::headeronly)::ScalarType", nullptr, with_torch<torch::scalar_type_text>},
    {"c10::Device", nullptr, with_torch<torch::device_text>},
    {"c10::DispatchKeySet", nullptr, with_torch<torch::key_set_text>},
    {"torch::autograd::(Node|PyNode|AccumulateGrad|CppNode<[^*]*>|generated::[A-Za-z0-9_]+) \\*|"
     "(std::shared_ptr|c10::intrusive_ptr)<torch::autograd::Node(,[^*]*)?>",
     nullptr, engine_object<autograd::node_summary>},
    {"torch::autograd::Edge", nullptr, edge_text},
    {"torch::autograd::Edge \\*", nullptr, engine_object<pointed_edge>},
    {"torch::autograd::NodeTask \\*", nullptr, engine_object<autograd::task_summary>},
    {"torch::autograd::GraphTask \\*|std::(shared|weak)_ptr<(const )?torch::autograd::GraphTask( "
     "const)?>",
     nullptr, engine_object<autograd::graph_task_summary>},
    {"torch::autograd::ReadyQueue \\*|std::shared_ptr<torch::autograd::ReadyQueue>", nullptr,
     engine_object<autograd::queue_summary>},
});

class Describer {
 public:
  explicit Describer(Values& values) : values_(values) {}

  Description operator()(const tensor::View& view) const {
    return {tensor::summary(values_.memory(), view), tensor::properties(values_.memory(), view)};
  }

  Description operator()(const Tensors& tensors) const {
    Description list;
    for (size_t i = 0; i < std::min(tensors.size(), kNumbersInSummary); ++i) {
      const std::string text =
          tensors[i] ? torch::tensor_text(values_.torch(), tensors[i]) : "nullopt";
      if (i < kTensorsInSummary) list.summary.append(i > 0 ? ", " : "").append(text);
      list.children.emplace_back(fmt::format("[{}]", i), text);
    }
    if (tensors.size() > kNumbersInSummary) list.children.emplace_back("more", "…");
    list.summary = "[" + list.summary + (tensors.size() > kTensorsInSummary ? ", …]" : "]");
    return list;
  }

  Description operator()(cpython::Object object) const {
    if (const auto view = values_.view_of(object)) return (*this)(*view);
    return {values_.repr(object, kListedLength), {}};
  }

 private:
  Values& values_;
};

}  // namespace

std::vector<std::string_view> printer_patterns() {
  std::vector<std::string_view> patterns;
  patterns.reserve(kPrinters.size());
  for (const Printer& printer : kPrinters) patterns.push_back(printer.pattern);
  return patterns;
}

std::optional<Description> describe(Values& values, const NativeValue& value) {
  const Printer& printer = kPrinters.at(value.printer);
  const Bytes bytes = bytes_of(value.bytes);
  if (printer.value == python_object && !values.has_python()) return std::nullopt;
  try {
    const OmittedReads omitted;
    if (printer.text) {
      // Without a layout it is empty, and the debugger's own view of the members is better.
      std::string text = printer.text(values, bytes);
      return text.empty() ? std::nullopt : std::optional(Description{omitted.marked(text), {}});
    }
    Description description = std::visit(Describer(values), printer.value(values, bytes));
    description.summary = omitted.marked(description.summary);
    return description;
  } catch (const Error& error) {
    const std::string why = error.what();
    return Description{why.starts_with('<') || why == "nullopt" ? why : "<" + why + ">", {}};
  }
}

std::optional<Value> as_value(Values& values, const NativeValue& value) {
  const Printer& printer = kPrinters.at(value.printer);
  if (!printer.value) return std::nullopt;
  Value held = printer.value(values, bytes_of(value.bytes));
  const auto* list = std::get_if<Tensors>(&held);
  if (list && list->size() == kMostItems) {
    throw Error("pyext indexes lists of fewer than {} tensors.", with_commas(kMostItems));
  }
  return held;
}

Value value_at(Values& values, Address address) {
  const Bytes pointer = std::as_bytes(std::span(&address, 1));
  values.memory().read<Address>(address);
  for (const auto read : {tensor_value, python_object, pointed_tensor, pointed_dl_tensor<0>}) {
    try {
      Value value = read(values, pointer);
      if (const auto* object = std::get_if<cpython::Object>(&value)) values.types().of(*object);
      return value;
    } catch (const Error& error) {
      log::trace("an address is not of one kind of value: {}", error.what());
    }
  }
  throw Error(
      "{} is not the address of a TensorImpl, an at::Tensor, a Python object or a DLTensor.",
      hex(address));
}

}  // namespace pyext
