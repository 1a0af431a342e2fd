#include "packs/tvm/steps.h"

#include "control/call_resolver.h"
#include "inspect/cpython/objects.h"
#include "support/text.h"

namespace pyext::tvm {
namespace {

using control::CallResolver;

// What follows the 24 bytes that each of tvm-ffi's objects starts with, in a function.
struct FunctionCell {
  Address safe_call;  // in C
  Address cpp_call;   // null unless it is written in C++
  Address captured;   // a plain function, or the start of a lambda's captures
};
constexpr uint64_t kObjectHeader = 24;

bool is_ffi_itself(const Library* library) {
  return library && (library->name().starts_with("libtvm_ffi.so") ||
                     contains(library->path(), "/tvm_ffi/core."));
}

bool resolve(CallResolver& resolver, const control::PythonCall& call) {
  if (!call.type.derives_from("tvm_ffi.core.Function")) return is_ffi_itself(call.library);
  const auto handle = cpython::read_body<Address>(resolver.python(), call.callee);
  const auto cell = resolver.memory().read<FunctionCell>(handle + kObjectHeader);
  for (const Address function : {cell.captured, cell.cpp_call, cell.safe_call}) {
    if (!is_ffi_itself(resolver.stop().process().libraries().at(function)) &&
        resolver.stop_at(function))
      break;
  }
  return true;
}

}  // namespace

control::StepRules step_rules() {
  return {.resolve = resolve,
          .python_glue = {{"TVM", {"-packages/tvm_ffi/", "-packages/tvm/"}, {}}},
          .source_folders = {"/include/tvm/ffi/"},
          .helpers = {"tvm::ffi::"}};
}

}  // namespace pyext::tvm
