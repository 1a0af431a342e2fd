#include "packs/torch/steps.h"

#include <algorithm>
#include <array>
#include <deque>

#include "control/call_resolver.h"
#include "inspect/cpython/objects.h"
#include "inspect/cpython/variables.h"
#include "packs/torch/dispatch_table.h"
#include "support/log.h"
#include "support/text.h"

// A step goes to an operator's kernel in two moves. The machine code of a Python binding shows
// which at::_ops functions it can call. When the thread enters one of those, the dispatcher's table
// gives that operator's kernels.
namespace pyext::torch {
namespace {

using control::CallResolver;
using control::CodeMap;
using Function = CodeMap::Function;

constexpr std::string_view kOperators = "at::_ops::";
constexpr size_t kMostFunctionsSearched = 200;

bool is_part_of_torch(const Library* library) {
  return library &&
         (library->name().starts_with("libtorch") || library->name().starts_with("libc10"));
}

// The functions that are `wanted` among those that `first` calls, directly or through `glue`.
template <class Wanted, class Glue>
std::vector<const Function*> find_callees(CodeMap& code, const Function& first, Wanted wanted,
                                          Glue glue) {
  std::vector<const Function*> found;
  std::set<Address> seen;
  std::deque<const Function*> pending{&first};
  for (size_t count = 0; !pending.empty() && count < kMostFunctionsSearched; ++count) {
    for (const Function* callee : callees_of(code, *pending.front()).functions) {
      if (!seen.insert(callee->range.start).second) continue;
      if (wanted(*callee)) {
        found.push_back(callee);
      } else if (glue(*callee)) {
        pending.push_back(callee);
      }
    }
    pending.pop_front();
  }
  return found;
}

// torch generates a function "wrapper_KEY_NAME" around each of its own kernels. The other entries
// of the table are for autograd, autocast and the like, and pass the call on.
void stop_in_own_kernel(const Function& entry, CallResolver& resolver) {
  const auto is_wrapper = [](const Function& each) {
    return contains(each.site.symbol, "wrapper_");
  };
  const auto is_kernel = [](const Function& each) {
    return each.site.glue.empty() && each.site.function.starts_with("at::native::");
  };
  if (!is_wrapper(entry)) return;
  for (const Function* kernel : find_callees(resolver.code(), entry, is_kernel, is_wrapper))
    resolver.stop_at(kernel->range.start);
}

// If it was registered as a pointer to a function, its functor has that after the reference counts.
void stop_in_custom_kernel(const Kernel& kernel, const Function& entry, CallResolver& resolver) {
  bool found = resolver.stop_behind(entry.range.start);
  for (const uint64_t offset : {2 * kWord, 3 * kWord}) {
    const Function* function =
        resolver.code().function_starting_at(resolver.word(kernel.functor + offset));
    if (function && function->library == entry.library && function->site.glue.empty())
      found = resolver.stop_at(function->range.start);
  }
  if (found) return;
  const auto is_users = [&](const Function& each) {
    return each.library == entry.library && !each.site.function.empty() &&
           resolver.code().is_users(each.site);
  };
  const auto is_glue = [](const Function& each) {
    return each.site.function.starts_with("c10::impl::");
  };
  // Without lines, a name counts only if the wrapper's own name has it as a template argument.
  for (const Function* callee : find_callees(resolver.code(), entry, is_users, is_glue)) {
    if (contains(entry.site.symbol, callee->site.function))
      found = resolver.stop_at(callee->range.start);
  }
  if (!found) resolver.stop_at(entry.range.start);
}

void stop_in_operator(std::string_view name, CallResolver& resolver) {
  const std::vector<Kernel> kernels = kernels_of(resolver.stop().process(), name);
  log::debug("{} has {} kernels", name, kernels.size());
  std::vector<Address> entries;
  entries.reserve(kernels.size());
  for (const Kernel& each : kernels) {
    const Address unboxed = each.unboxed ? each.unboxed : each.symbolic;
    entries.push_back(unboxed ? unboxed : each.boxed);
  }
  resolver.code().name_together(entries);
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Function* entry = resolver.code().function_starting_at(entries[i]);
    if (entry && is_part_of_torch(entry->library)) {
      stop_in_own_kernel(*entry, resolver);
    } else if (entry && entries[i] != kernels[i].boxed) {
      stop_in_custom_kernel(kernels[i], *entry, resolver);
    } else if (entry) {
      resolver.stop_behind(entries[i]);  // It may be a fallback for all operators.
    }
  }
}

// torch.ops calls a closure, which hides its operator. But the caller is a method of the operator.
bool stop_in_torch_ops(CallResolver& resolver) {
  const std::vector<Frame>& frames = resolver.caller().thread.frames;
  const auto caller = std::ranges::find_if(frames, is_python);
  if (caller == frames.end() || !caller->site->file.ends_with("/torch/_ops.py")) return false;
  cpython::Types& types = resolver.types();
  const cpython::Object self = cpython::find_self(types, *caller->python);
  if (!self || !caller->site->function.ends_with("__call__")) return true;
  if (const cpython::Object packet = types.own_attribute(self, "_qualified_op_name")) {
    stop_in_operator(cpython::read_str(resolver.python(), packet), resolver);
  } else if (const cpython::Object overload = types.own_attribute(self, "_name")) {
    const std::string name = cpython::read_str(resolver.python(), overload);
    stop_in_operator(contains(name, ".") ? name : name + ".", resolver);
  }
  return true;
}

bool resolve(CallResolver& resolver, const control::PythonCall& call) {
  constexpr auto kWays = std::to_array<std::string_view>(
      {"torch::autograd::", "torch::utils::", "THPVariable_", "at::indexing::", "at::Tensor::"});
  if (!is_part_of_torch(call.library)) return false;
  const Function* binding = resolver.code().function_starting_at(call.function);
  if (!binding || stop_in_torch_ops(resolver)) return true;
  const auto is_operator = [](const Function& each) {
    return each.site.symbol.starts_with(kOperators);
  };
  const auto leads_on = [&](const Function& each) {
    const std::string& name = each.site.function;
    // Small functions such as at::relu are inline, and so are compiled into the bindings.
    return each.library == binding->library &&
           (name.empty() || starts_with_any(name, kWays) || name.starts_with("at::")) &&
           !contains(name, "Wrap") && !contains(name, "::wrap");
  };
  const auto operators = find_callees(resolver.code(), *binding, is_operator, leads_on);
  for (const Function* each : operators) {
    const std::string_view symbol = std::string_view(each->site.symbol).substr(kOperators.size());
    resolver.ask_again_at(
        each->range.start, [name = std::string(symbol.substr(0, symbol.find("::")))](
                               CallResolver& at_entry, const Registers& /*thread*/) {
          stop_in_operator(operator_of_struct(at_entry.stop().process(), name), at_entry);
        });
  }
  // Any other function of torch is worth a stop only if the user has called it by name.
  return !operators.empty() || !resolver.caller().is_users || call.name.starts_with("__");
}

}  // namespace

control::StepRules step_rules() {
  return {
      .resolve = resolve,
      .python_glue = {{"torch", {"-packages/torch/"}, {}}},
      .python_stops = {{"torch", {"-packages/torch/nn/modules/"}, {"forward"}}},
      .source_folders = {"/torch/include/", "/include/ATen/", "/include/c10/", "/include/torch/"},
      .helpers = {"c10::", "at::", "caffe2::", "torch::"}};
}

}  // namespace pyext::torch
