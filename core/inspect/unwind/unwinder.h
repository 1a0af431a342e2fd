#pragma once

// Finds a thread's native frames from its registers.
//
// Each step goes from a frame to its caller. It uses the library's call frame information
// (frame_rules.h) where there is some. Where that is missing or wrong, or needs a register that is
// not known, it reads the function's machine code (caller_search.h). Failing that it guesses from
// the frame pointer. A stack that cannot be unwound to its end keeps the frames that were found,
// with the reason, and resume() may then take it up again beyond a gap. See docs/unwinding.md.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "inspect/symbols/jit_objects.h"
#include "inspect/symbols/process.h"
#include "inspect/unwind/caller_search.h"
#include "inspect/unwind/recovery.h"
#include "support/log.h"

namespace pyext {

inline constexpr size_t kMaxFrames = 1'000'000;

struct NativeFrame {
  Address pc;
  Address sp;
  Address end;                     // the frame owns [sp, end); equal to sp if that is unknown
  bool interrupted = false;        // it is the innermost, or a signal stopped it: pc is no return
  bool signal_trampoline = false;  // a signal handler returns to it
  bool guessed = false;            // found without call frame information, and not proved
  Recovery recovery = Recovery::kNone;

  // An address within the instruction that is running.
  Address instruction() const { return interrupted || signal_trampoline ? pc : pc - 1; }
  bool owns(Address address) const { return AddressRange{sp, end}.contains(address); }
};

struct NativeStack {
  std::vector<NativeFrame> frames;  // innermost first
  std::string why_cut;              // empty if the outermost frame was reached
  std::string why_gap;              // empty unless a frame comes after a gap
  // The frame whose caller is not known for lack of information, if that is why the stack is cut.
  std::optional<size_t> lost_at;

  bool is_whole() const { return why_cut.empty() && why_gap.empty(); }
};

class FrameRules;
struct FrameRule;

// Valid for one stop.
class Unwinder {
 public:
  explicit Unwinder(Process& process);

  NativeStack unwind(const Registers& innermost);
  // For a thread that will be unwound again, from more registers. Failures are expected then, so
  // they are logged only at the trace level.
  NativeStack unwind_sample(const Registers& innermost);

  // Goes on with a stack that is `lost_at` a frame. `markers` are addresses that lie in frames of
  // the function `loop` which are known to be running, innermost first.
  void resume(NativeStack& stack, std::span<const Address> markers, AddressRange loop);

 private:
  // One run along a stack.
  struct Pass {
    NativeStack stack;
    NativeFrame next;                  // how the caller of the last frame was found
    std::optional<size_t> distrusted;  // the frame whose rule is to be checked against its code
    bool may_guess = true;
  };

  NativeStack run(const Registers& innermost, Pass pass);
  NativeStack without_wrong_rule(const Registers& innermost, NativeStack cut);
  std::optional<NativeStack> stack_from_loop(Address marker, Address lowest, AddressRange loop);
  bool is_doubtful(const FrameRule& rule, const NativeFrame& frame);
  std::optional<Registers> caller_by_code(Pass& pass, const Registers& registers, bool has_rule);
  Registers caller_without_rule(Pass& pass, const Registers& registers);
  bool could_not_be_fetched(const NativeStack& stack);
  bool may_have_called(Address return_address, Address pc);
  // Completes the last frame, and returns its caller's registers or nothing if it has no caller.
  // Throws an Error that says why the caller cannot be found.
  std::optional<Registers> step(Pass& pass, const Registers& registers);
  void require_progress(const NativeFrame& frame, const Registers& caller);
  std::optional<Registers> step_from_entry(const Registers& registers);
  std::optional<Registers> step_by_frame_pointer(const Registers& registers);
  int64_t distance_to_own_record(const Registers& frame);
  bool is_bare_trampoline(Address pc, const FrameRule* rule);
  Address without_signature(Address address) const {
    return Address(address.value() & address_mask_);
  }
  bool follows_call(Address address);
  std::string why_no_rule(Address pc);
  NativeStack unwind(const Registers& innermost, log::Level level);

  Process& process_;
  FrameRules& rules_;
  CallerSearch search_;
  JitObjects jit_objects_;
  AddressRange vdso_;
  int empty_frames_ = 0;  // in a row, up to the current one
  uint64_t address_mask_ = UINT64_MAX;
  log::Level log_level_ = log::Level::kDebug;
};

}  // namespace pyext
