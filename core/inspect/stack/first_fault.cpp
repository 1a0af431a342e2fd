#include "inspect/stack/first_fault.h"

#include <algorithm>
#include <csignal>

namespace pyext {
namespace {

std::optional<Crash> fault_with_signal(Process& process, int tid, Address context, int signal) {
  const auto fault = process.architecture().saved_fault(process.memory(), context, signal);
  if (!fault) return std::nullopt;
  return Crash{tid, signal, fault->address, true, fault->code, context};
}

// The outermost one, since a handler may fault too.
std::optional<Crash> fault_in(Process& process, const CapturedThread& thread, int last_signal) {
  const std::vector<NativeFrame>& frames = thread.native.frames;
  for (size_t i = frames.size(); i-- > 1;) {
    if (!frames[i - 1].signal_trampoline) continue;
    if (auto fault = handled_fault(process, thread.thread.tid, frames[i - 1].sp, last_signal))
      return fault;
  }
  return std::nullopt;
}

// The frame that the kernel made for a handler stays below the stack pointer after the return.
std::optional<Fault> fault_in_old_frame(Memory& memory, const Registers& thread, int signal) {
  constexpr uint64_t kLargestFrame = 16 << 10;  // with the registers of AMX or SVE
  constexpr uint64_t kAlignment = 16;
  const Architecture& cpu = thread.architecture();
  const Address top(thread.sp().value() & ~(kAlignment - 1));
  for (uint64_t below = kAlignment; below < kLargestFrame; below += kAlignment) {
    const auto saved = cpu.saved_registers(memory, top - below);
    if (!saved || saved->pc() != thread.pc() || saved->sp() != thread.sp()) continue;
    return cpu.saved_fault(memory, top - below, signal);
  }
  return std::nullopt;
}

// For a handler that ran on a stack of its own: the instruction cannot but fault.
std::optional<Fault> certain_fault(Process& process, const Registers& thread, int signal) {
  Memory& memory = process.memory();
  const Architecture& cpu = process.architecture();
  if (signal == SIGFPE && cpu.divisor(memory, thread) == 0) return Fault{FPE_INTDIV, thread.pc()};
  if (signal == SIGILL &&
      cpu.kind_of_instruction(memory, thread.pc()) == InstructionKind::kCompilerTrap)
    return Fault{ILL_ILLOPN, thread.pc()};
  // The vDSO reads pages of the kernel that no debugger can.
  const Library* library = process.libraries().at(thread.pc());
  if ((signal != SIGSEGV && signal != SIGBUS) || (library && library->path() == kVdsoName))
    return std::nullopt;
  if (!library && !memory.try_read<char>(thread.pc())) return Fault{0, thread.pc()};
  for (const MemoryAccess& access : cpu.accesses(memory, thread)) {
    if (!memory.try_read<char>(access.address) && !memory.is_omitted(access.address))
      return Fault{0, access.address};
  }
  return std::nullopt;
}

// A signal is blocked in its own handler. So if that raises it again, it arrives only after the
// return, when the thread is back at the instruction that faulted.
std::optional<Crash> fault_returned_to(Process& process, const CapturedThread& thread, int signal) {
  const Registers& registers = thread.registers;
  if ((signal != SIGSEGV && signal != SIGBUS && signal != SIGILL && signal != SIGFPE) ||
      thread.native.frames.empty() ||
      process.architecture().is_at_system_call(process.memory(), registers.pc()))
    return std::nullopt;
  auto fault = fault_in_old_frame(process.memory(), registers, signal);
  if (!fault) fault = certain_fault(process, registers, signal);
  if (!fault) return std::nullopt;
  return Crash{thread.thread.tid, signal, fault->address, true, fault->code};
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

std::optional<Crash> handled_fault(Process& process, int tid, Address context, int likely_signal) {
  if (auto fault = fault_with_signal(process, tid, context, likely_signal)) return fault;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) {
    auto fault = fault_with_signal(process, tid, context, signal);
    if (!fault) continue;
    const Address address = fault->address.value_or(Address());
    // A thread that has never faulted has the trap number of a division.
    if (signal == SIGFPE && fault->code == FPE_INTDIV &&
        process.architecture().kind_of_instruction(process.memory(), address) !=
            InstructionKind::kDivision)
      break;
    const Library* file = signal == SIGSEGV ? process.libraries().at(address) : nullptr;
    if (file && !file->is_loaded() && !process.memory().try_read<char>(address))
      fault->signal = SIGBUS;
    return fault;
  }
  return std::nullopt;
}

Crash first_fault(Process& process, const Capture& capture, const Crash& crash) {
  const auto own = std::ranges::find(capture.threads, crash.tid,
                                     [](const CapturedThread& each) { return each.thread.tid; });
  if (auto fault =
          own == capture.threads.end() ? std::nullopt : fault_in(process, *own, crash.signal)) {
    if (crash.faulted_at && fault->signal == crash.signal && crash.by_processor) {
      // The signal itself says more than the frame does.
      if (Crash seen = confirm(capture, crash); seen.context == fault->context) return seen;
    }
    if (fault->signal == crash.signal) return *fault;
    return {crash.tid, crash.signal, fault->address, false, 0, fault->context};
  }
  if (crash.by_processor) return crash.faulted_at ? confirm(capture, crash) : crash;
  if (own != capture.threads.end()) {
    if (const auto fault = fault_returned_to(process, *own, crash.signal)) return *fault;
  }
  // With kill(), any thread may get the second signal.
  for (const CapturedThread& thread : capture.threads) {
    auto fault = fault_in(process, thread, crash.signal);
    if (!fault && thread.thread.tid != crash.tid)
      fault = fault_returned_to(process, thread, crash.signal);
    if (fault && fault->signal == crash.signal) return *fault;
  }
  return crash;
}

}  // namespace pyext
