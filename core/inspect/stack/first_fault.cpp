#include "inspect/stack/first_fault.h"

namespace pyext {
namespace {

std::optional<Crash> fault_in(Memory& memory, const CapturedThread& thread, int last_signal) {
  const std::vector<NativeFrame>& frames = thread.native.frames;
  for (size_t i = frames.size(); i-- > 1;) {
    if (!frames[i - 1].signal_trampoline) continue;
    const Address context = frames[i - 1].sp;
    const auto fault = thread.registers.architecture().saved_fault(memory, context, last_signal);
    if (fault)
      return Crash{thread.thread.tid, last_signal, fault->address, true, fault->code, context};
  }
  return std::nullopt;
}

// The fault stands only if the thread is still at it, or in a handler that interrupted it.
Crash confirm(const Capture& capture, Crash crash) {
  for (const CapturedThread& thread : capture.threads) {
    const std::vector<NativeFrame>& frames = thread.native.frames;
    for (size_t i = 0; thread.thread.tid == crash.tid && i < frames.size(); ++i) {
      if (!frames[i].interrupted || frames[i].pc != crash.faulted_at) continue;
      if (i > 0) crash.context = frames[i - 1].sp;
      return crash;
    }
  }
  return {crash.tid, crash.signal};
}

}  // namespace

Crash first_fault(Memory& memory, const Capture& capture, const Crash& crash) {
  if (crash.by_processor) return crash.faulted_at ? confirm(capture, crash) : crash;
  std::optional<Crash> elsewhere;
  for (const CapturedThread& thread : capture.threads) {
    const auto fault = fault_in(memory, thread, crash.signal);
    if (fault && fault->tid == crash.tid) return *fault;
    // With kill(), any thread may get the second signal.
    if (fault && fault->signal == crash.signal) elsewhere = fault;
  }
  return elsewhere.value_or(crash);
}

}  // namespace pyext
