#include <array>
#include <csignal>

#include "platform/arch/x86_64.h"

namespace pyext::x86_64 {
namespace {

// The start of ucontext_t.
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
// The order of those registers.
constexpr auto kSavedRegisters =
    std::to_array<int>({kR8, kR9, kR10, kR11, kR12, kR13, kR14, kR15, kRdi, kRsi, kRbp, kRbx, kRdx,
                        kRax, kRcx, kRsp, kRip});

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

}  // namespace

// It is `mov rax, SYS_rt_sigreturn` and `syscall`.
bool X86::is_signal_trampoline(Memory& memory, Address pc) const {
  constexpr std::array<uint8_t, 9> kCode{0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
  return memory.try_read<std::array<uint8_t, kCode.size()>>(pc) == kCode;
}

std::optional<Registers> X86::saved_registers(Memory& memory, Address context) const {
  const auto saved = memory.try_read<SavedState>(context);
  if (!saved) return std::nullopt;
  Registers thread(*this);
  for (size_t i = 0; i < kSavedRegisters.size(); ++i)
    thread.set(kSavedRegisters.at(i), saved->registers.at(i));
  return thread;
}

std::optional<Fault> X86::saved_fault(Memory& memory, Address context, int signal) const {
  const auto saved = memory.try_read<SavedState>(context);
  if (!saved || (saved->flags & kResumeFlag) == 0) return std::nullopt;
  const auto is = [&](uint64_t trap, int its_signal) {
    return saved->trap == trap && signal == its_signal;
  };
  const Address pc = saved->registers.back();
  if (is(kPageFault, SIGSEGV) || is(kPageFault, SIGBUS)) return Fault{0, saved->fault_address};
  if (is(kProtectionFault, SIGSEGV) || is(kStackSegmentFault, SIGBUS)) return Fault{SI_KERNEL};
  if (is(kInvalidOpcode, SIGILL)) return Fault{ILL_ILLOPN, pc};
  if (is(kDivideError, SIGFPE)) return Fault{FPE_INTDIV, pc};
  if (!is(kX87Error, SIGFPE) && !is(kSseError, SIGFPE)) return std::nullopt;
  const int code = floating_point_code(memory, *saved);
  return code == 0 ? std::nullopt : std::optional(Fault{code, pc});
}

}  // namespace pyext::x86_64
