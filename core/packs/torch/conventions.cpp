#include "packs/torch/conventions.h"

#include <cstring>

namespace pyext::torch {
namespace {

constexpr std::string_view kNamespace = "aten::";

}  // namespace

std::string operator_name(std::string_view struct_name, std::string_view strings) {
  std::string whole = std::string(kNamespace).append(struct_name);
  const size_t first_break = whole.find('_', whole.find_first_not_of('_', kNamespace.size()));
  if (first_break == std::string::npos) return whole;

  std::string_view longest;
  while (const void* found = ::memmem(strings.data(), strings.size(), whole.data(), first_break)) {
    strings.remove_prefix(static_cast<size_t>(static_cast<const char*>(found) - strings.data()));
    const std::string_view name = strings.substr(0, strings.find('\0'));
    if (name == whole) return whole;
    if (whole.starts_with(name) && whole[name.size()] == '_' && name.size() > longest.size()) {
      longest = name;
    }
    strings.remove_prefix(first_break);
  }
  return longest.empty() ? whole : std::string(longest);
}

void rename_operator(Site& site, Library& library) {
  constexpr std::string_view kPrefix = "at::_ops::";
  constexpr std::string_view kSuffix = "::call";
  std::string_view name = site.function;
  if (!name.starts_with(kPrefix) || !name.ends_with(kSuffix)) return;
  name = name.substr(kPrefix.size(), name.size() - kPrefix.size() - kSuffix.size());
  const Binary& binary = *library.binary();
  std::string found = binary.answers().ask("operator", name, [&] {
    const Elf64_Shdr* strings = binary.elf().section(".rodata");
    return operator_name(name, strings ? text_of(binary.elf().content(*strings)) : "");
  });
  if (!found.empty()) site.function = std::move(found);
}

std::vector<WrapperRule> wrapper_rules() {
  return {
      {"nn.Module",
       {"/torch/nn/modules/module.py"},
       {"_wrapped_call_impl", "_call_impl", "inner", "_slow_forward"}},
      {"torch.compile",
       {"/torch/_dynamo/eval_frame.py", "/torch/_dynamo/external_utils.py",
        "/torch/_functorch/aot_autograd.py", "/torch/_functorch/_aot_autograd/",
        "/torch/_inductor/output_code.py", "/torch/_inductor/utils.py"},
       {}},
  };
}

std::vector<GlueRule> glue_rules() {
  return {

      {"the torch dispatcher",
       {"at::_ops::", "at::redispatch::", "at::wrapper_", "at::cpu::", "at::native::DispatchStub",
        "c10::Dispatcher::", "c10::impl::", "c10::KernelFunction::", "c10::BoxedKernel::",
        "c10::OperatorHandle::", "c10::TypedOperatorHandle", "c10::callUnboxedKernelFunction",
        "c10::function_ref", "torch::autograd::VariableType::", "torch::ADInplaceOrView::",
        "torch::autograd::basicAutogradNotImplementedFallbackImpl",
        "torch::autograd::autogradNotImplementedFallbackImpl"},
       {}},

      {"torch's Python bindings",
       {"torch::autograd::THPVariable_", "torch::autograd::TypeError_to_NotImplemented_",
        "torch::autograd::dispatch_", "THPVariable_", "THPFunction_apply",
        "torch::detail::wrap_pybind", "torch::jit::invokeOperatorFromPython",
        "torch::jit::_get_operation_for_overload_or_packet"},
       {}},
      {"torch.compile", {"dynamo_", "_custom_eval_frame"}, {}},

      {"the autograd engine",
       {"torch::autograd::Node::operator()", "torch::autograd::call_function",
        "torch::autograd::Engine::thread_", "torch::autograd::Engine::execute",
        "torch::autograd::Engine::reentrant_thread_init",
        "torch::autograd::python::PythonEngine::", "THPEngine_run_backward"},
       {}},
  };
}

}  // namespace pyext::torch
