#include "inspect/stack/signal_context.h"

#include <csignal>

namespace pyext {
namespace {

// The start of x86-64's ucontext_t.
struct SavedState {
  std::array<uint64_t, 5> flags_link_and_stack;
  std::array<Address, 17> registers;
  uint64_t flags;
  uint64_t segments;
  uint64_t error;
  uint64_t trap;
  uint64_t old_mask;
  Address fault_address;
  Address floating_point;
};
// The DWARF numbers of those registers: r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp and rip.
constexpr std::array kSavedRegisters{8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16};

// The start of the area that the FXSAVE instruction writes.
struct FloatingPointState {
  uint16_t x87_control;
  uint16_t x87_status;
  std::array<uint32_t, 5> last_instruction;
  uint32_t sse_control_and_status;
};

#if defined(__x86_64__)
static_assert(offsetof(SavedState, trap) == offsetof(ucontext_t, uc_mcontext.gregs[REG_TRAPNO]));
static_assert(offsetof(SavedState, floating_point) == offsetof(ucontext_t, uc_mcontext.fpregs));
static_assert(offsetof(FloatingPointState, sse_control_and_status) ==
              offsetof(_libc_fpstate, mxcsr));
#endif

// The processor sets this flag in the state that it saves for a fault. The trap's number and
// address are those of the thread's last fault even if a signal was merely sent, much later.
constexpr uint64_t kResumeFlag = uint64_t{1} << 16;

constexpr uint64_t kDivideError = 0;
constexpr uint64_t kInvalidOpcode = 6;
constexpr uint64_t kStackSegmentFault = 12;
constexpr uint64_t kProtectionFault = 13;
constexpr uint64_t kPageFault = 14;
constexpr uint64_t kX87Error = 16;
constexpr uint64_t kSseError = 19;

// The si_code for the first exception that is raised and not masked; 0 if there is none.
int floating_point_code(Memory& memory, const SavedState& saved) {
  constexpr unsigned kSseMasksShift = 7;
  constexpr auto kCodes = std::to_array<std::pair<unsigned, int>>({{0x01, FPE_FLTINV},
                                                                   {0x04, FPE_FLTDIV},
                                                                   {0x08, FPE_FLTOVF},
                                                                   {0x12, FPE_FLTUND},
                                                                   {0x20, FPE_FLTRES}});
  const auto state = memory.try_read<FloatingPointState>(saved.floating_point);
  if (!state) return 0;
  const unsigned sse = state->sse_control_and_status;
  const unsigned raised = saved.trap == kX87Error
                              ? state->x87_status & ~unsigned{state->x87_control}
                              : sse & ~(sse >> kSseMasksShift);
  for (const auto& [bits, code] : kCodes) {
    if ((raised & bits) != 0) return code;
  }
  return 0;
}

std::optional<Crash> fault_of(Memory& memory, const SavedState& saved, int signal, Address pc) {
  if ((saved.flags & kResumeFlag) == 0) return std::nullopt;
  const auto is = [&](uint64_t trap, int its_signal) {
    return saved.trap == trap && signal == its_signal;
  };
  if (is(kPageFault, SIGSEGV) || is(kPageFault, SIGBUS))
    return Crash{0, signal, saved.fault_address, true};
  if (is(kProtectionFault, SIGSEGV) || is(kStackSegmentFault, SIGBUS))
    return crash_from_signal(0, signal, SI_KERNEL, Address());
  if (is(kInvalidOpcode, SIGILL)) return crash_from_signal(0, signal, ILL_ILLOPN, pc);
  if (is(kDivideError, SIGFPE)) return crash_from_signal(0, signal, FPE_INTDIV, pc);
  if (!is(kX87Error, SIGFPE) && !is(kSseError, SIGFPE)) return std::nullopt;
  const int code = floating_point_code(memory, saved);
  return code == 0 ? std::nullopt : crash_from_signal(0, signal, code, pc);
}

}  // namespace

std::optional<SignalContext> read_signal_context(Memory& memory, Address address, int last_signal) {
  const auto saved =
      arch::kElfMachine == EM_X86_64 ? memory.try_read<SavedState>(address) : std::nullopt;
  if (!saved) return std::nullopt;
  SignalContext context;
  for (size_t i = 0; i < kSavedRegisters.size(); ++i)
    context.registers.set(kSavedRegisters.at(i), saved->registers.at(i));
  context.fault = fault_of(memory, *saved, last_signal, context.registers.pc());
  return context;
}

}  // namespace pyext
