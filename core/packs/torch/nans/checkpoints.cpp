#include "packs/torch/nans/checkpoints.h"

#include "inspect/cpython/objects.h"
#include "inspect/cpython/variables.h"

namespace pyext::torch {

cpython::Object Checkpoints::frame_behind(cpython::Object pack_hook) {
  if (!pack_hook || !types_.of(pack_hook).derives_from("function")) return {};
  for (const cpython::Variable& each : cpython::read_closure(types_, pack_hook)) {
    if (each.value && types_.of(each.value).name == "_CheckpointFrame") return each.value;
  }
  return {};
}

std::vector<Address> Checkpoints::inputs_behind(cpython::Object pack_hook) {
  constexpr size_t kMostArguments = 1024;
  const cpython::Object frame = frame_behind(pack_hook);
  if (!frame) return {};
  std::vector<Address> inputs;
  const auto add = [&](const autograd::Saved& saved) {
    for (const autograd::SavedTensor& each : saved.tensors) inputs.push_back(each.impl);
  };
  // Older releases save them in a node of their own, which is no part of the graph.
  const cpython::Object saver = types_.own_attribute(frame, "input_saver");
  if (saver && Tensors::is_tensor(types_.of(saver))) {
    if (const Address node = tensors_.read(tensors_.impl_of(saver)).node) add(saved_.of(node));
  }
  const cpython::Object arguments = types_.own_attribute(frame, "saved_args");
  if (!arguments || !types_.of(arguments).derives_from("list")) return inputs;
  const cpython::Python& python = types_.python();
  for (const cpython::Object each : cpython::sequence_items(python, arguments, kMostArguments)) {
    // A pybind11 object begins with the address of its value.
    if (types_.of(each).name == "torch._C._autograd.SavedTensor")
      add(saved_.of_variable(cpython::read_body<Address>(python, each)));
  }
  return inputs;
}

cpython::Object Checkpoints::function_of(cpython::Object context) {
  if (!context || types_.of(context).name != "CheckpointFunctionBackward") return {};
  return types_.own_attribute(context, "run_function");
}

cpython::Object Checkpoints::module_behind(cpython::Object function) {
  constexpr int kMostWrappers = 8;
  for (int i = 0; i < kMostWrappers && function; ++i) {
    if (modules_.is_module(function)) return function;
    const cpython::Type& type = types_.of(function);
    if (type.derives_from("method")) {
      const cpython::Object self = types_.own_attribute(function, "__self__");
      return self && modules_.is_module(self) ? self : cpython::Object();
    }
    if (!type.derives_from("functools.partial")) break;
    const cpython::Object arguments = types_.own_attribute(function, "args");
    function = types_.own_attribute(function, "func");
    if (!arguments || !function || !types_.of(function).derives_from("function")) continue;
    const std::vector<cpython::Object> first =
        cpython::sequence_items(types_.python(), arguments, 1);
    if (!first.empty() && modules_.is_module(first[0])) return first[0];
  }
  return {};
}

}  // namespace pyext::torch
