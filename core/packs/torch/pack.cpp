// PyTorch: tensors, modules, c10's values, the autograd engine, DataLoader and gloo.

#include "packs/pack.h"

#include <algorithm>

#include "packs/printing.h"
#include "packs/torch/autograd/commands.h"
#include "packs/torch/conventions.h"
#include "packs/torch/diagnoses.h"
#include "packs/torch/distributed/command.h"
#include "packs/torch/identify.h"
#include "packs/torch/nan_command.h"
#include "packs/torch/printers.h"
#include "packs/torch/reader.h"
#include "packs/torch/steps.h"
#include "support/environment.h"

namespace pyext::torch {
namespace {

// Where torch.utils.cpp_extension builds.
std::vector<std::string> extension_folders() {
  const std::string cache = environment("XDG_CACHE_HOME").empty() ? environment("HOME") + "/.cache"
                                                                  : environment("XDG_CACHE_HOME");
  return {environment("TORCH_EXTENSIONS_DIR"), cache + "/torch_extensions"};
}

void check_layout(Stop* stop, Checks& checks) {
  if (!stop || !find_c10(stop->process())) return;
  const std::optional<cpython::Python>& python = stop->installation().python;
  try {
    find_layout(stop->process(), python ? &*python : nullptr);
    checks.push_back({"pyext knows the layout of this torch."});
  } catch (const Error& error) {
    checks.push_back({"pyext cannot read this torch's tensors.", error.what(),
                      "pyext's manual, Variables and tensors"});
  }
}

// PyTorch's own gdb script has commands of these names.
std::vector<Command> gdb_script_commands() {
  return {
      {.name = "torch-tensor-repr",
       .operands = "EXPR",
       .summary = "Print an at::Tensor, as print-tensor does.",
       .run = print_array},
      {.name = "torch-int-array-ref-repr",
       .operands = "EXPR",
       .summary = "Print a c10::IntArrayRef.",
       .run = print_native},
      {.name = "torch-dispatch-keyset-repr",
       .operands = "EXPR",
       .summary = "Print a c10::DispatchKeySet.",
       .run = print_native},
  };
}

}  // namespace

Pack make_pack() {
  Pack pack;
  pack.applies_to = [](Process& process) { return find_c10(process) != nullptr; };
  pack.glue = glue_rules();
  pack.wrappers = wrapper_rules();
  pack.rename = rename_operator;
  pack.make_reader = new_reader<Reader>;
  pack.printers = printers();
  pack.address_readers = address_readers();
  pack.diagnose = add_diagnoses;
  pack.routine_exceptions = {"python_error", "torch::jit::schema_match_error"};
  pack.exceptions_with_message_first = {"c10::Error"};
  pack.build_folders = extension_folders;
  pack.commands = gdb_script_commands();
  std::ranges::move(autograd::commands(), std::back_inserter(pack.commands));
  pack.commands.push_back(distributed::collectives_command());
  pack.commands.push_back(break_on_nan_command());
  pack.snapshot_commands = {"autograd-queue", "collectives"};
  pack.check_set_up = check_layout;
  pack.stepping = step_rules();
  return pack;
}

}  // namespace pyext::torch
