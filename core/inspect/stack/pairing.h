#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inspect/stack/capture.h"

namespace pyext {

struct PairedFrame {
  const cpython::Frame* frame = nullptr;
  const FrameNotes* notes = nullptr;  // may be null
  int64_t interpreter = 0;
  std::optional<size_t> native;  // the index of the native frame that runs it
};

struct Pairing {
  // Innermost first. Those with a native frame come first, in the order of their native frames.
  std::vector<PairedFrame> frames;
  std::string why_unplaced;
};

// What a native frame's name says about whether it is the interpreter loop.
enum class LoopHint : uint8_t { kNo, kYes, kUnnamed, kResultCheck };

// Finds the native frame that runs each of a thread's Python frames: by stack address where the
// frames have markers, and else by counting interpreter loops. `hints` has one for each native
// frame.
Pairing pair_frames(const CapturedThread& thread, const std::vector<LoopHint>& hints);

}  // namespace pyext
