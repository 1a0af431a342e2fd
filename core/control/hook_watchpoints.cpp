#include "control/hook_watchpoints.h"

#include "inspect/cpython/interpreters.h"
#include "platform/linux/ptrace_rights.h"
#include "support/text.h"

namespace pyext::control {
namespace {

// Of the four that the processor has, one is left to the user.
constexpr size_t kMostWatchpoints = 3;

Remote<cpython::ThreadState> running_thread(const cpython::Python& python) {
  const cpython::Runtime runtime = cpython::read_runtime(python);
  if (runtime.interpreters.size() != 1) return {};
  return runtime.interpreters[0].gil.value_or(cpython::Gil{}).holder;
}

}  // namespace

bool HookWatchpoints::set(std::string_view objects, Host& host) {
  const cpython::Python& python = host.stop().values().types().python();
  const auto next_object = [&] {
    return cpython::Object(Address(parse_unsigned(take_word(objects)).value_or(0)));
  };
  const cpython::Object waker = next_object();
  std::vector<Address> watched;
  while (const cpython::Object code = next_object())
    watched.push_back(python.layout.hook.read_at_call.in(code));
  const auto thread = running_thread(python);
  if (!python.layout.hook.function || !thread || watched.size() > kMostWatchpoints ||
      !has_debug_registers() || !host.debugger().set_watches(watched))
    return false;
  waker_ = waker;
  trampoline_ = python.read(thread, python.layout.hook.function);
  new_code_ = host.stop().installation().library->find("PyEval_EvalCode").value_or(Address());
  return true;
}

void HookWatchpoints::clear(Host& host) {
  if (are_set()) host.debugger().set_watches({});
  *this = {};
}

bool HookWatchpoints::wake(Host& host) const {
  const cpython::Python& python = host.stop().values().types().python();
  const cpython::Layout& layout = python.layout;
  const auto thread = running_thread(python);
  if (!thread) return false;
  if (python.read(thread, layout.hook.function))
    return python.read(thread, layout.hook.object) == waker_;
  Transaction change = begin_change(host);
  change.write(layout.object.references.in(waker_),
               bytes_of(python.read(waker_, layout.object.references) + 1));
  change.write(layout.hook.object.in(thread), bytes_of(waker_));
  change.write(layout.hook.function.in(thread), bytes_of(trampoline_));
  change.write(layout.hook.enabled.in(python.read(thread, layout.thread.cframe)),
               bytes_of(uint8_t{UINT8_MAX}));
  change.commit();
  return true;
}

}  // namespace pyext::control
