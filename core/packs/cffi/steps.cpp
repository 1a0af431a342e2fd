#include "packs/cffi/steps.h"

#include "inspect/cpython/objects.h"
#include "packs/cffi/objects.h"
#include "packs/ctypes/steps.h"

namespace pyext::cffi {
namespace {

using control::CallResolver;

// A module of ffi.set_source() has a wrapper for each C function, which may be inlined there.
void stop_behind_wrapper(const control::PythonCall& call, CallResolver& resolver) {
  if (resolver.stop_behind(call.function)) return;
  const auto* wrapper = resolver.code().function_starting_at(call.function);
  if (!wrapper) return;
  for (const auto* callee : callees_of(resolver.code(), *wrapper).functions) {
    if (callee->site.function == call.name && resolver.stop_at(callee->range.start)) return;
  }
  resolver.stop_at(call.function);
}

bool resolve(CallResolver& resolver, const control::PythonCall& call) {
  const cpython::Python& python = resolver.python();
  if (is_c_data(call.type)) {
    const auto pointer = cpython::read_body<CData>(python, call.callee);
    // ffi.callback() gives an object that owns its function.
    if ((cpython::read_body<CType>(python, pointer.type).flags & kFunctionFlag) != 0 &&
        !call.type.name.ends_with("OwnGC"))
      ctypes::stop_in_foreign_function(pointer.data, resolver);
    return true;
  }
  if (!call.type.derives_from("builtin_function_or_method")) return false;
  const cpython::Object owner = python.read(call.callee, python.layout.builtin.self);
  if (!owner || cpython::type_name_of(python, owner) != "_cffi_backend.Lib") return false;
  stop_behind_wrapper(call, resolver);
  return true;
}

}  // namespace

control::StepRules step_rules() {
  return {.resolve = resolve,
          .python_glue = {{"cffi", {"-packages/cffi/", "-packages/pycparser/"}, {}}},
          .glue_libraries = {kModuleFile},
          .generated_wrappers = {"_cffi_"}};
}

}  // namespace pyext::cffi
