#include "inspect/diagnose/fault.h"

#include <algorithm>
#include <csignal>

#include "inspect/diagnose/evidence.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

constexpr uint64_t kPage = 4096;
constexpr uint64_t kNullPages = 64 << 10;  // Linux maps nothing below this
// How far below the stack pointer a compiler's probe, or the kernel's frame for a signal, reaches.
constexpr uint64_t kProbeReach = 20 << 10;
constexpr uint64_t kGuardSize = 64 << 10;
// No stack has room for a frame of this size, so its size is more likely garbage than intended.
constexpr int64_t kAbsurdFrame = int64_t{1} << 30;

std::string_view floating_point_trap(int code) {
  switch (code) {
    case FPE_FLTDIV:
      return "a floating-point division by zero";
    case FPE_FLTOVF:
      return "an overflow";
    case FPE_FLTUND:
      return "an underflow or a subnormal operand";
    case FPE_FLTRES:
      return "an inexact result";
    case FPE_FLTINV:
      return "an invalid operation";
    default:
      return "";
  }
}

class FaultExplainer {
 public:
  FaultExplainer(Process& process, const Crash& crash, const ThreadStack& thread)
      : process_(process),
        memory_(process.memory()),
        cpu_(process.architecture()),
        crash_(crash),
        thread_(thread),
        frames_(frames_from_fault(crash, thread)) {}

  std::optional<Finding> explain() {
    if (frames_.empty()) return std::nullopt;
    if (crash_.signal == SIGTRAP && cpu_.abi().compiler_trap_is_breakpoint &&
        cpu_.kind_of_instruction(memory_, top().pc) == InstructionKind::kCompilerTrap)
      return illegal_instruction();
    if (!crash_.by_processor) return std::nullopt;
    if (crash_.signal == SIGILL) return illegal_instruction();
    if (crash_.signal == SIGFPE) return arithmetic();
    if (!crash_.address) return without_address();
    return crash_.signal == SIGBUS ? bus_error(*crash_.address) : bad_address(*crash_.address);
  }

 private:
  Finding finding(std::string kind, std::string cause, std::string remedy = "") const {
    Finding made{std::move(kind), std::move(cause), {crash_.tid}, {}, {}, std::move(remedy)};
    if (!top().site->function.empty()) made.facts["function"] = top().site->function;
    if (crash_.address) made.facts["address"] = *crash_.address;
    return made;
  }

  const Frame& top() const { return frames_.front(); }
  bool is_readable(Address address) { return memory_.try_read<char>(address).has_value(); }

  // For the end of a sentence.
  std::string place() const {
    return place_of(*top().site) + (own_caller() ? ", called by " + place_of(*own_caller()) : "");
  }

  // For the subject of a sentence.
  std::string subject() const { return place() + (own_caller() ? "," : ""); }

  // The code that called the C library or an inline helper, if the fault is in there.
  const Site* own_caller() const {
    const auto own = std::ranges::find_if(frames_, [](const Frame& f) {
      return f.site->glue != kRuntimeGlue &&
             (is_interpreter_frame(f) || !is_inline_helper(*f.site));
    });
    const bool worth_naming =
        own != frames_.begin() && own != frames_.end() && !own->folded && !own->python;
    return worth_naming ? own->site.get() : nullptr;
  }

  // Where the innermost frame ends, if its caller was found.
  std::optional<Address> frame_end() const {
    const auto caller =
        std::ranges::find_if(frames_, [&](const Frame& frame) { return frame.sp > top().sp; });
    return caller == frames_.end() ? std::nullopt : std::optional(caller->sp);
  }

  std::optional<Finding> arithmetic() {
    if (const std::string_view trap = floating_point_trap(crash_.code); !trap.empty()) {
      return finding("floating_point_trap",
                     fmt::format("A floating-point trap: {} in {}. Such traps are off until some "
                                 "code turns them on, as feenableexcept() does.",
                                 trap, place()));
    }
    if (crash_.code != FPE_INTDIV) return std::nullopt;
    // x86-64 has one trap for a divisor of zero and for a quotient that is too large.
    const auto saved =
        crash_.context ? cpu_.saved_registers(memory_, crash_.context) : std::nullopt;
    Registers registers = saved.value_or(thread_.registers);
    if (const auto pointer = thread_.registers.thread_pointer())
      registers.set_thread_pointer(*pointer);
    const auto divisor = cpu_.divisor(memory_, registers);
    if (divisor.value_or(0) != 0) {
      return finding("division_overflow",
                     fmt::format("An integer division overflowed in {}: the quotient does not fit "
                                 "its type, as with INT_MIN / -1.",
                                 place()));
    }
    return finding("division_by_zero",
                   fmt::format("An integer division by zero{} in {}.",
                               divisor ? "" : ", or one that overflowed,", place()));
  }

  // A general protection fault, or a signal for whose handler the stack had no room.
  std::optional<Finding> without_address() {
    const InstructionKind kind = cpu_.kind_of_instruction(memory_, top().pc);
    if (kind == InstructionKind::kPrivileged) {
      return finding("illegal_instruction",
                     fmt::format("A privileged instruction in {}, which this process may not run. "
                                 "It may be no code at all.",
                                 place()));
    }
    if (const Address below = top().sp - cpu_.abi().red_zone;
        crash_.signal == SIGSEGV && !is_readable(below)) {
      if (auto overflow = beyond_the_stack(below)) return overflow;
    }
    if (kind == InstructionKind::kReturn) {
      return finding("wild_pointer",
                     fmt::format("A wild pointer: {} returned to an address that cannot exist. Its "
                                 "stack may have been overwritten.",
                                 subject()));
    }
    return finding("wild_pointer",
                   fmt::format("A wild pointer: {} used an address that cannot exist{}.", subject(),
                               crash_.signal == SIGSEGV ? ", or a misaligned vector" : ""));
  }

  std::optional<Finding> bad_address(Address address) {
    // Other codes, such as that of a shadow stack, come with no meaningful address.
    if (crash_.code > SEGV_PKUERR) return std::nullopt;
    const bool jumped = address == top().pc;
    if (address.value() < kNullPages && jumped) {
      // A call has left its return address on top of the stack, or in the link register.
      const bool called = frames_.size() > 1 && !frames_[1].guessed &&
                          frames_[1].sp == top().sp + cpu_.pushed_by_call();
      return finding("null_pointer",
                     called
                         ? fmt::format("A null pointer: a function was called through one, by {}.",
                                       place_of(*frames_[1].site))
                         : fmt::format("A null pointer: the thread jumped or returned to {}. Its "
                                       "stack may have been overwritten.",
                                       hex(address)));
    }
    if (address.value() < kNullPages) {
      return finding("null_pointer",
                     fmt::format("A null pointer: {} used address {}.", subject(), hex(address)));
    }
    if (auto overflow = jumped ? std::nullopt : beyond_the_stack(address)) return overflow;
    // Other memory, or none, may lie between the parts of one file.
    const bool mapped = crash_.code == SEGV_ACCERR || is_readable(address);
    const Library* file = mapped ? process_.libraries().at(address) : nullptr;
    // An overrun meets whichever library lies next.
    if (file && address - file->range().start < 2 * int64_t{kWord}) file = nullptr;
    return finding(
        "wild_pointer",
        fmt::format("A wild pointer: {} {}, {}.",
                    jumped ? "the thread jumped to" : subject() + " used address", hex(address),
                    file ? fmt::format("in a part of {} that does not allow that, as with a string "
                                       "literal or a constant",
                                       file->name())
                         : "which is not mapped or is protected, as after a free or an overrun"));
  }

  // Nothing unless the innermost frame reaches to `address`, and the stack is what it grew from.
  std::optional<Finding> beyond_the_stack(Address address) {
    const Address sp = top().sp;
    if (address < sp - kProbeReach) return std::nullopt;
    const auto end = frame_end();
    if (end ? address >= *end : !is_just_below_the_stack(address)) return std::nullopt;
    if (end && *end - sp >= kAbsurdFrame) {
      return finding("wild_pointer",
                     fmt::format("A wild stack pointer: {} moved it by {} KB, far from any stack. "
                                 "alloca() or a local array does that with a damaged or huge size.",
                                 subject(), with_commas(static_cast<uint64_t>(*end - sp) >> 10)));
    }
    // A signal handler may have a stack of its own, far from the frames that it interrupted.
    size_t count = 0;
    Address bottom = sp;
    for (const Frame& frame : frames_) {
      if (frame.sp > bottom && frame.sp - bottom >= kAbsurdFrame) break;
      bottom = std::max(bottom, frame.sp);
      ++count;
      if (frame.site->signal_trampoline && is_on_another_stack(count)) break;
    }
    // So little is no whole stack, and its other frames could not be found.
    const bool is_whole = bottom - sp >= int64_t{kPage};
    Finding overflow =
        finding("stack_overflow",
                is_whole ? fmt::format("A stack overflow: {} use {} KB.", count_of(count, "frame"),
                                       with_commas(static_cast<uint64_t>(bottom - sp) >> 10))
                         : "A stack overflow.",
                "Look for endless recursion or a large local array; `ulimit -s` and "
                "threading.stack_size() give more.");
    if (!is_whole) return overflow;
    overflow.facts["frames"] = static_cast<int64_t>(count);
    overflow.facts["bytes"] = bottom - sp;
    return overflow;
  }

  // Of the frame that a signal interrupted.
  bool is_on_another_stack(size_t position) const {
    const Address handler = frames_[position - 1].sp;
    return position < frames_.size() &&
           !AddressRange{handler, handler + kProbeReach}.contains(frames_[position].sp);
  }

  // For code without unwind information. The stack pointer may also be garbage, and an overrun of
  // a buffer goes up from a good one.
  bool is_just_below_the_stack(Address address) {
    if (address >= top().sp && is_readable(top().sp)) return false;
    if (address >= top().sp + kGuardSize || process_.libraries().at(address)) return false;
    for (uint64_t above = kPage; above <= kGuardSize; above += kPage) {
      if (is_readable(address + above)) return true;
    }
    return false;
  }

  Finding illegal_instruction() {
    const InstructionKind kind = cpu_.kind_of_instruction(memory_, top().pc);
    if (kind == InstructionKind::kReturnCheck) {
      return finding("wild_pointer",
                     fmt::format("A wild pointer: the return address of {} failed its "
                                 "authentication. Its stack may have been overwritten.",
                                 place()));
    }
    std::string why = "The code may be built for a newer processor, or be no code at all.";
    std::string remedy;
    if (kind == InstructionKind::kCompilerTrap)
      why =
          "It is a trap that the compiler put there, as for __builtin_trap() or a missing return.";
    if (const auto extension = cpu_.extension_at(memory_, top().pc); !extension.empty()) {
      remedy = "Use a build for this machine.";
      why = fmt::format("It has the form of {}, which this processor may lack.", extension);
    }
    return finding("illegal_instruction",
                   fmt::format("An illegal instruction in {}. {}", place(), why), remedy);
  }

  Finding bus_error(Address address) {
    const auto error = [&](const std::string& text) {
      return finding("bus_error", "A bus error: " + text);
    };
    if (crash_.code == BUS_ADRALN && address == top().pc) {
      return finding("wild_pointer",
                     fmt::format("A wild pointer: the thread jumped to {}, where no "
                                 "instruction can start.",
                                 hex(address)));
    }
    if (crash_.code == BUS_ADRALN)
      return error(fmt::format(
          "{} used a misaligned address with alignment checks on, or for an atomic operation.",
          subject()));
    if (crash_.code == BUS_MCEERR_AR || crash_.code == BUS_MCEERR_AO)
      return error(fmt::format("the hardware reports faulty memory at {}.", hex(address)));
    const Library* file = process_.libraries().at(address);
    if (!file) {
      return error(fmt::format("nothing backs the memory at {}, as when a mapped file has shrunk.",
                               hex(address)));
    }
    // Only in a file that is mapped in one piece does the address give the byte.
    const std::string where =
        file->is_loaded()
            ? "for address " + hex(address)
            : "at byte " + with_commas(static_cast<uint64_t>(address - file->range().start));
    const bool shared = file->path().starts_with("/dev/shm/");
    Finding missing = error(fmt::format(
        "the mapped file {} has nothing {}.{}", file->path(), where,
        shared ? "" : " It was cut short or overwritten, or its disk is full or gone."));
    if (shared)
      missing.remedy = "Shared memory may be full; give a container more with --shm-size.";
    missing.facts["file"] = std::string(file->path());
    return missing;
  }

  Process& process_;
  Memory& memory_;
  const Architecture& cpu_;
  const Crash& crash_;
  const ThreadStack& thread_;
  std::span<const Frame> frames_;
};

}  // namespace

std::span<const Frame> frames_from_fault(const Crash& crash, const ThreadStack& thread) {
  const auto trampoline = std::ranges::find_if(thread.frames, [&](const Frame& frame) {
    return crash.context && frame.site->signal_trampoline && frame.sp == crash.context;
  });
  if (trampoline == thread.frames.end()) return thread.frames;
  return {trampoline + 1, thread.frames.end()};
}

std::optional<Finding> explain_fault(Process& process, const Crash& crash,
                                     const ThreadStack& thread) {
  return FaultExplainer(process, crash, thread).explain();
}

}  // namespace pyext::diagnose
