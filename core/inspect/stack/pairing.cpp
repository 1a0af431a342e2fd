#include "inspect/stack/pairing.h"

#include <algorithm>
#include <span>

#include "support/text.h"

namespace pyext {
namespace {

// Stops, and returns false, at the first frame whose marker is in no native frame further out.
bool place_by_markers(const NativeStack& native, std::span<PairedFrame> chain) {
  auto owner = native.frames.begin();
  for (PairedFrame& python : chain) {
    const auto owns = [&](const NativeFrame& frame) { return frame.owns(python.frame->marker); };
    owner = std::find_if(owner, native.frames.end(), owns);
    if (owner == native.frames.end()) return false;
    python.native = static_cast<size_t>(owner - native.frames.begin());
  }
  return true;
}

// The optimiser moves the cold paths of the loop away from its symbol, and a stripped file has no
// name for them. They still run in a frame of the loop's size.
std::vector<size_t> find_loops(const NativeStack& native, const std::vector<LoopHint>& hints,
                               bool with_unnamed) {
  const auto size_of = [&](size_t i) { return native.frames[i].end - native.frames[i].sp; };
  const auto named = std::ranges::find(hints.rbegin(), hints.rend(), LoopHint::kYes);
  const int64_t loop_size =
      named == hints.rend() ? -1 : size_of(static_cast<size_t>(hints.rend() - named) - 1);
  std::vector<size_t> loops;
  for (size_t i = 0; i < hints.size(); ++i) {
    const bool cold = with_unnamed && hints[i] == LoopHint::kUnnamed && size_of(i) == loop_size;
    if (hints[i] == LoopHint::kYes || cold) loops.push_back(i);
  }
  return loops;
}

// A loop links its frame in just after its entry, and checks its result after it has unlinked it.
bool may_have_no_frame(const std::vector<LoopHint>& hints, size_t loop) {
  return loop == 0 || hints[loop - 1] == LoopHint::kResultCheck;
}

// Up to 3.10 each run of the loop runs one frame. Returns why the counts do not fit, if they do
// not.
std::string place_by_count(const NativeStack& native, const std::vector<LoopHint>& hints,
                           std::span<PairedFrame> frames) {
  const auto has_loop = [](const PairedFrame& paired) { return !paired.frame->delegating; };
  const auto count = static_cast<size_t>(std::ranges::count_if(frames, has_loop));
  for (const bool with_unnamed : {false, true}) {
    std::vector<size_t> loops = find_loops(native, hints, with_unnamed);
    if (loops.size() == count + 1 && may_have_no_frame(hints, loops.front()))
      loops.erase(loops.begin());
    if (loops.size() != count || !has_loop(frames.back())) continue;
    auto loop = loops.begin();
    for (PairedFrame& frame : frames) frame.native = has_loop(frame) ? *loop++ : *loop;
    return "";
  }
  return fmt::format("the native stack runs the interpreter {} for {}",
                     count_of(find_loops(native, hints, false).size(), "time"),
                     count_of(frames.size(), "Python frame"));
}

}  // namespace

Pairing pair_frames(const CapturedThread& thread, const std::vector<LoopHint>& hints) {
  Pairing pairing;
  std::vector<PairedFrame>& frames = pairing.frames;
  bool any_marker = false;
  bool all_placed = true;
  for (const PythonStack& stack : thread.python) {
    const size_t first = frames.size();
    for (const cpython::Frame& frame : stack.chain.frames) {
      const size_t index = frames.size() - first;
      frames.push_back({&frame, index < stack.notes.size() ? &stack.notes[index] : nullptr,
                        stack.interpreter, std::nullopt});
      any_marker = any_marker || frame.marker;
    }
    all_placed &= place_by_markers(thread.native, std::span(frames).subspan(first));
  }
  if (!all_placed) {
    pairing.why_unplaced = any_marker ? "they do not lie on this thread's native stack"
                                      : place_by_count(thread.native, hints, frames);
  }
  if (!pairing.why_unplaced.empty() && !thread.native.why_cut.empty()) {
    pairing.why_unplaced = "the native stack ends early";
  }
  // This interleaves the frames of several interpreters.
  std::ranges::stable_sort(
      frames, {}, [](const PairedFrame& frame) { return frame.native.value_or(SIZE_MAX); });
  return pairing;
}

}  // namespace pyext
