#include "inspect/values/traceback.h"

#include <algorithm>

#include "inspect/cpython/objects.h"
#include "inspect/cpython/pending_exception.h"
#include "inspect/cpython/variables.h"
#include "inspect/stack/sites.h"
#include "inspect/values/program.h"
#include "support/best_effort.h"

namespace pyext {
namespace {

constexpr size_t kMostTracebackEntries = 100'000;

std::vector<cpython::Frame> read_entries(const cpython::Python& python, cpython::Object entries) {
  cpython::FrameReader reader(python);
  std::vector<cpython::Frame> frames;
  for (const cpython::Object entry :
       cpython::sequence_items(python, entries, kMostTracebackEntries)) {
    const auto pair = cpython::sequence_items(python, entry, 2);
    auto frame = reader.read_frame(cpython::data_of_frame(python, pair.at(0)));
    if (!frame) continue;
    // The frame has gone on since, through its `finally` blocks.
    frame->line = static_cast<int>(cpython::read_unsigned(python, pair.at(1)).value_or(0));
    frames.push_back(std::move(*frame));
  }
  std::ranges::reverse(frames);
  return frames;
}

// `pyext run --locals` takes its snapshot while the thread stands in a hook of pyext's own, which
// holds the traceback. Returns that hook's frame, and drops the thread's frames, which only lead to
// it.
std::shared_ptr<const cpython::Frame> take_hook(Target& target, ThreadStack& thread) {
  if (!target.answers().is_recording() && !target.answers().is_saved()) return nullptr;
  const auto hook = std::ranges::find_if(thread.frames, is_python);
  if (hook == thread.frames.end() || hook->site->function != "show_exception_to_pyext")
    return nullptr;
  auto frame = hook->python;
  thread.frames.clear();
  thread.unplaced = 0;
  return frame;
}

}  // namespace

std::vector<Frame> traceback_frames(Stop& stop, cpython::Object entries,
                                    std::optional<size_t> locals_length,
                                    std::vector<std::string>& notes) {
  return shown_frames(stop, read_entries(stop.values().types().python(), entries), locals_length,
                      notes);
}

std::vector<Frame> shown_frames(Stop& stop, const std::vector<cpython::Frame>& frames,
                                std::optional<size_t> locals_length,
                                std::vector<std::string>& notes) {
  Conventions conventions = known_conventions();
  stop.values().annotate(conventions, locals_length);
  const std::vector<FrameNotes> details = conventions.annotate_python
                                              ? conventions.annotate_python(frames, notes)
                                              : std::vector<FrameNotes>();
  Sites sites(stop.process(), stop.installation().library, conventions, {});
  std::vector<Frame> shown;
  shown.reserve(frames.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    const FrameNotes detail = i < details.size() ? details[i] : FrameNotes{};
    shown.push_back({.site = sites.python(frames[i], 0, detail.annotations),
                     .locals = detail.locals,
                     .python = std::make_shared<cpython::Frame>(frames[i]),
                     .number = i});
  }
  return shown;
}

void add_uncaught_frames(Stop& stop, ThreadStack& thread, std::optional<size_t> locals_length) {
  const auto holder = thread.agent ? thread.agent : take_hook(stop.process().target(), thread);
  if (!holder) return;
  best_effort("read the frames of the uncaught exception", thread.notes, [&] {
    cpython::Types& types = stop.values().types();
    const auto entries =
        cpython::find_variable(types, *holder, thread.agent ? "traceback" : "frames");
    if (!entries || !entries->value ||
        cpython::type_name_of(types.python(), entries->value) != "list")
      return;
    std::vector<Frame> frames = traceback_frames(stop, entries->value, locals_length, thread.notes);
    // No native frame runs them, so the debugger stays in its innermost one.
    for (Frame& frame : frames) {
      frame.pc = thread.registers.pc();
      frame.sp = thread.registers.sp();
    }
    for (Frame& frame : thread.frames) frame.number += frames.size();
    thread.frames.insert(thread.frames.begin(), frames.begin(), frames.end());
  });
}

}  // namespace pyext
