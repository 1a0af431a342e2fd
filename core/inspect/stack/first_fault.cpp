#include "inspect/stack/first_fault.h"

#include "inspect/stack/signal_context.h"

namespace pyext {
namespace {

std::optional<Crash> fault_in(Memory& memory, const CapturedThread& thread, int last_signal) {
  const std::vector<NativeFrame>& frames = thread.native.frames;
  for (size_t i = frames.size(); i-- > 1;) {
    if (!frames[i - 1].signal_trampoline) continue;
    const auto context = read_signal_context(memory, frames[i - 1].sp, last_signal);
    if (!context || !context->fault) continue;
    Crash fault = *context->fault;
    fault.tid = thread.thread.tid;
    fault.context = frames[i - 1].sp;
    return fault;
  }
  return std::nullopt;
}

}  // namespace

bool follows_system_call(Memory& memory, Address pc) {
  if constexpr (arch::kElfMachine == EM_AARCH64)
    return memory.try_read<uint32_t>(pc - 4) == 0xd4000001;
  return memory.try_read<uint16_t>(pc - 2) == 0x050f;
}

Crash first_fault(Memory& memory, const Capture& capture, const Crash& crash) {
  if (crash.by_processor) return crash;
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
