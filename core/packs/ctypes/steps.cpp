#include "packs/ctypes/steps.h"

#include <algorithm>
#include <array>

#include "inspect/cpython/objects.h"
#include "support/text.h"

namespace pyext::ctypes {
namespace {

using control::CallResolver;

// The type was renamed in Python 3.10.
constexpr auto kFunctionTypes =
    std::to_array<std::string_view>({"_ctypes.CFuncPtr", "_ctypes.PyCFuncPtr"});
// A wheel may have libffi linked in.
constexpr auto kForeignCallers =
    std::to_array<std::string_view>({"libffi", "_cffi_backend", "_ctypes"});

// The word after the CDataObject has the thunk that makes a Python function callable from C.
bool is_callback(cpython::Object pointer, CallResolver& resolver) {
  constexpr uint64_t kThunk = 80;
  return static_cast<bool>(
      resolver.word(pointer + resolver.python().layout.object.header_size + kThunk));
}

// The pointer may as well dangle, and a breakpoint there would damage data. So it counts only once
// libffi has been given it.
void stop_at_generated_code(Address function, CallResolver& resolver) {
  for (Library& library : resolver.stop().process().libraries().all()) {
    if (!starts_with_any(library.name(), kForeignCallers) || !library.binary()) continue;
    if (const auto call = library.find("ffi_call")) {
      resolver.ask_again_at(*call, [function](CallResolver& at_entry, const Registers& thread) {
        if (thread.argument(1) == function) at_entry.stop_at_pointer(function);
      });
    }
  }
}

bool resolve(CallResolver& resolver, const control::PythonCall& call) {
  if (std::ranges::none_of(kFunctionTypes, [&](auto name) { return call.type.derives_from(name); }))
    return false;
  // The object starts with the address of its data, which is the function's address.
  if (!is_callback(call.callee, resolver))
    stop_in_foreign_function(
        resolver.word(cpython::read_body<Address>(resolver.python(), call.callee)), resolver);
  return true;
}

}  // namespace

void stop_in_foreign_function(Address function, CallResolver& resolver) {
  const Library* library = resolver.stop().process().libraries().at(function);
  if (library && starts_with_any(library->name(), kForeignCallers)) return;  // a callback
  if (!library || !resolver.code().function_starting_at(function)) {
    stop_at_generated_code(function, resolver);
    return;
  }
  if (!library->is_c_runtime() && library != resolver.code().interpreter() &&
      resolver.stop_at(function))
    return;
  // Python itself calls such a function too, perhaps on its way to this very call.
  resolver.ask_again_at(function, [](CallResolver& at_entry, const Registers& thread) {
    const Address back = thread.return_address(at_entry.memory()).value_or(Address());
    const Library* caller = at_entry.stop().process().libraries().at(back);
    // libffi calls through a register, and its own helpers by name.
    if (caller && starts_with_any(caller->name(), kForeignCallers) &&
        !thread.architecture().call_target(at_entry.memory(), back))
      at_entry.stop_at_pointer(thread.pc());
  });
}

control::StepRules step_rules() {
  return {.resolve = resolve, .native_types = {kFunctionTypes.begin(), kFunctionTypes.end()}};
}

}  // namespace pyext::ctypes
