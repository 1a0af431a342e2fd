// Unwinder::resume(): takes a stack up again beyond code whose caller cannot be found.

#include "inspect/unwind/unwinder.h"

namespace pyext {

void Unwinder::resume(NativeStack& stack, std::span<const Address> markers, AddressRange loop) {
  constexpr int kMostTries = 4;
  // Where a call pushes nothing, the place of a return address does not tell the caller's frame.
  if (!stack.lost_at || process_.architecture().pushed_by_call() == 0) return;
  const size_t kept = *stack.lost_at + 1;
  search_.begin_thread();
  int tries = 0;
  Address last = stack.frames[kept - 1].sp;
  for (const Address marker : markers) {
    if (marker <= last) continue;
    if (++tries > kMostTries) return;
    last = marker;
    const auto rest = stack_from_loop(marker, stack.frames[kept - 1].sp, loop);
    if (!rest) continue;
    // The reason for the cut may be that of a guess, which is dropped now.
    stack.why_gap = kept == stack.frames.size() ? stack.why_cut
                                                : why_no_rule(stack.frames[kept - 1].instruction());
    stack.frames.resize(kept);
    stack.frames.back().end = rest->frames.front().sp;
    stack.frames.insert(stack.frames.end(), rest->frames.begin(), rest->frames.end());
    stack.why_cut.clear();
    stack.lost_at.reset();
    return;
  }
}

// A frame of the loop is known to hold the marker, and has made a call. That call's return address
// lies just below the frame, so it cannot be an old one. Nothing if two words could be it.
std::optional<NativeStack> Unwinder::stack_from_loop(Address marker, Address lowest,
                                                     AddressRange loop) {
  constexpr uint64_t kLargestLoopFrame = 16 << 10;
  Memory& memory = process_.memory();
  std::optional<NativeStack> found;
  for (Address slot((marker.value() / kWord * kWord) - kWord);
       slot >= lowest && slot + kLargestLoopFrame > marker; slot = slot - kWord) {
    const auto word = memory.try_read<Address>(slot);
    if (!word) break;
    if (!loop.contains(*word) || !follows_call(*word)) continue;
    Registers registers(process_.architecture());
    registers.set_pc(*word);
    registers.set_sp(slot + kWord);
    // If the loop keeps a frame pointer, so do its callees, which save it first.
    if (const auto saved = memory.try_read<Address>(slot - kWord))
      registers.set_frame_pointer(*saved);
    NativeStack rest =
        run(registers, {.next = {.recovery = Recovery::kAfterGap}, .may_guess = false});
    if (!rest.why_cut.empty() || !rest.frames.front().owns(marker)) continue;
    if (found) return std::nullopt;
    found = std::move(rest);
  }
  return found;
}

}  // namespace pyext
