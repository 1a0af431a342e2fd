#pragma once

// Finds a thread's native frames from its registers.
//
// Each step goes from a frame to its caller. It uses the library's call frame information
// (frame_rules.h) where there is some. Otherwise it guesses, from the top of the stack or from the
// frame pointer, and accepts a guess only if the return address follows a call instruction. A stack
// that cannot be unwound to its end keeps the frames that were found, with the reason.

#include <optional>
#include <string>
#include <vector>

#include "inspect/symbols/process.h"
#include "support/log.h"

namespace pyext {

inline constexpr size_t kMaxFrames = 1'000'000;

struct NativeFrame {
  Address pc;
  Address sp;
  Address end;                     // the frame owns [sp, end); equal to sp if that is unknown
  bool interrupted = false;        // it is the innermost, or a signal stopped it: pc is no return
  bool signal_trampoline = false;  // a signal handler returns to it
  bool guessed = false;            // found without call frame information

  // An address within the instruction that is running.
  Address instruction() const { return interrupted || signal_trampoline ? pc : pc - 1; }
  bool owns(Address address) const { return AddressRange{sp, end}.contains(address); }
};

struct NativeStack {
  std::vector<NativeFrame> frames;  // innermost first
  std::string why_cut;              // empty if the outermost frame was reached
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

 private:
  // Completes `frame`, and returns its caller's registers or nothing if it has no caller. Throws
  // an Error that says why the caller cannot be found.
  std::optional<Registers> step(NativeFrame& frame, const Registers& registers, bool& guessed);
  Registers guess_caller(const NativeFrame& frame, const Registers& registers, bool& guessed);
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
  int empty_frames_ = 0;  // in a row, up to the current one
  uint64_t address_mask_ = UINT64_MAX;
  log::Level log_level_ = log::Level::kDebug;
};

}  // namespace pyext
