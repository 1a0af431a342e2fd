#include "packs/tvm/steps.h"

#include "control/call_resolver.h"
#include "inspect/cpython/objects.h"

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

bool resolve(CallResolver& resolver, const control::PythonCall& call) {
  if (!call.type.derives_from("tvm_ffi.core.Function")) return false;
  const auto handle = cpython::read_body<Address>(resolver.python(), call.callee);
  const auto cell = resolver.memory().read<FunctionCell>(handle + kObjectHeader);
  for (const Address function : {cell.captured, cell.cpp_call, cell.safe_call}) {
    if (resolver.stop_at(function)) break;
  }
  return true;
}

}  // namespace

control::StepRules step_rules() {
  return {.resolve = resolve,
          .python_glue = {{"TVM", {"-packages/tvm_ffi/", "-packages/tvm/"}, {}}},
          .glue_libraries = {"/libtvm_ffi.so", "/tvm_ffi/core."},
          .source_folders = {"/include/tvm/ffi/"},
          .generated_wrappers = {"__tvm_ffi_"},
          .helpers = {"tvm::ffi::"}};
}

}  // namespace pyext::tvm
