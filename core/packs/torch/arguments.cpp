#include "packs/torch/arguments.h"

#include <algorithm>
#include <array>
#include <set>

#include "packs/torch/c10_values.h"
#include "platform/memory/omitted_reads.h"
#include "platform/runtime/names.h"
#include "support/text.h"

namespace pyext::torch {
namespace {

// How many general registers a parameter takes on x86-64. A class with a destructor is passed by
// its address, a small plain one in registers, and a large plain one on the stack.
std::optional<size_t> registers_for(std::string_view type) {
  static const std::set<std::string_view> kOne{"bool",
                                               "char",
                                               "int",
                                               "long",
                                               "unsigned int",
                                               "unsigned long",
                                               "at::Tensor",
                                               "c10::SymInt",
                                               "c10::Scalar",
                                               "c10::ScalarType",
                                               "c10::Device",
                                               "c10::Layout",
                                               "c10::MemoryFormat",
                                               "c10::DispatchKeySet",
                                               "std::optional<bool>",
                                               "std::optional<double>",
                                               "std::optional<c10::ScalarType>",
                                               "std::optional<c10::Layout>",
                                               "std::optional<c10::Device>",
                                               "std::optional<c10::MemoryFormat>",
                                               "std::optional<c10::SymInt>",
                                               "std::optional<at::Generator>"};
  if (type.ends_with('&') || type.ends_with('*') || kOne.contains(type)) return 1;
  if (type == "double" || type == "float" || type.starts_with("c10::OptionalArrayRef<")) return 0;
  if (type.starts_with("c10::ArrayRef<") || type == "std::optional<long>") return 2;
  return std::nullopt;
}

bool may_have_this(std::string_view signature) {
  const std::string name = short_name(signature);
  const std::string_view scope = std::string_view(name).substr(0, name.rfind("::"));
  return contains(name, "::") && scope != "at" && scope != "at::native" &&
         !scope.starts_with("at::_ops");
}

// The TensorImpls, with null for an absent optional, if `hidden` registers come before the
// parameters. Nothing unless all of them are tensors, and one at least is there.
std::optional<std::vector<Address>> read_arguments(Tensors& torch,
                                                   const std::vector<TensorParameter>& parameters,
                                                   const Registers& registers, size_t hidden) {
  std::vector<Address> impls;
  for (const TensorParameter& parameter : parameters) {
    if (hidden + parameter.word >= registers.architecture().abi().arguments.size()) break;
    const Address tensor = registers.argument(hidden + parameter.word);
    const bool absent =
        parameter.optional && torch.memory().try_read<uint8_t>(tensor + sizeof(Address)) == 0;
    impls.push_back(absent ? Address()
                           : torch.memory().try_read<Address>(tensor).value_or(Address()));
    if (!absent && !torch.is_tensor(impls.back())) return std::nullopt;
  }
  if (std::ranges::all_of(impls, [](Address impl) { return !impl; })) return std::nullopt;
  return impls;
}

}  // namespace

std::vector<TensorParameter> tensor_parameters(std::string_view signature, const Abi& abi) {
  std::vector<TensorParameter> tensors;
  size_t position = 0;
  size_t word = 0;
  for (const std::string_view type : parameter_types(signature)) {
    if (type == "at::Tensor const&" || type == "at::Tensor&" || type == "at::Tensor" ||
        type == "at::TensorBase const&") {
      tensors.push_back({position, word});
    }
    if (type == "std::optional<at::Tensor> const&") tensors.push_back({position, word, true});
    const auto count = registers_for(type);
    // A pair that does not fit goes to the stack whole, and the next parameter takes its register.
    if (!count || (*count == 2 && word + 4 > abi.arguments.size())) break;
    word += *count;
    ++position;
  }
  return tensors;
}

std::vector<ShownVariable> tensor_arguments(Tensors& torch, std::string_view signature,
                                            Address entry, const Registers& registers) {
  const Architecture& cpu = registers.architecture();
  const std::vector<TensorParameter> parameters = tensor_parameters(signature, cpu.abi());
  if (!cpu.abi().arguments_are_read || parameters.empty() ||
      !cpu.is_only_prologue(torch.memory(), entry, registers.pc())) {
    return {};
  }
  // The name does not say whether the address of the result, or `this`, comes first. Try each.
  std::set<std::vector<Address>> readings;
  for (size_t hidden = 0; hidden <= (may_have_this(signature) ? 2U : 1U); ++hidden) {
    if (auto impls = read_arguments(torch, parameters, registers, hidden))
      readings.insert(std::move(*impls));
  }
  if (readings.empty()) return {{"arguments", "<not found: one of them may be damaged or freed>"}};
  if (readings.size() > 1)
    return {{"arguments", "<ambiguous: the registers can be read in more than one way>"}};
  std::vector<ShownVariable> arguments;
  for (const std::vector<Address>& impls : readings) {
    for (size_t i = 0; i < impls.size(); ++i) {
      const OmittedReads omitted;
      arguments.push_back({fmt::format("arg{}", parameters[i].position),
                           impls[i] ? omitted.marked(tensor_text(torch, impls[i])) : "nullopt",
                           {kTensorImpl, impls[i]}});
    }
  }
  return arguments;
}

}  // namespace pyext::torch
