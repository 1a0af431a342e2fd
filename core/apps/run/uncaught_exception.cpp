#include "apps/run/uncaught_exception.h"

#include <cstdlib>

#include "inspect/cpython/objects.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/job_role.h"
#include "inspect/stack/sites.h"
#include "inspect/target/live_process.h"
#include "inspect/values/program.h"
#include "support/environment.h"
#include "support/folders.h"

namespace pyext::run {
namespace {

constexpr size_t kMostTracebackEntries = 100'000;

// From 3.11 a frame object starts with f_back, and then points to the interpreter's frame.
Remote<cpython::FrameData> data_of_frame(const cpython::Python& python, cpython::Object frame) {
  using Data = Remote<cpython::FrameData>;
  if (python.layout.minor < 11) return Data(Address(frame));
  return Data(cpython::read_body<std::array<Address, 2>>(python, frame)[1]);
}

// `entries` is a list of pairs of a frame and its line, the outermost first.
std::vector<cpython::Frame> traceback_frames(const cpython::Python& python,
                                             cpython::Object entries) {
  cpython::FrameReader reader(python);
  std::vector<cpython::Frame> frames;
  for (const cpython::Object entry :
       cpython::sequence_items(python, entries, kMostTracebackEntries)) {
    const auto pair = cpython::sequence_items(python, entry, 2);
    auto frame = reader.read_frame(data_of_frame(python, pair.at(0)));
    if (!frame) continue;
    // The frame has gone on since, through its `finally` blocks.
    frame->line = static_cast<int>(cpython::read_unsigned(python, pair.at(1)).value_or(0));
    frames.push_back(std::move(*frame));
  }
  std::ranges::reverse(frames);
  return frames;
}

std::vector<Frame> with_variables(Stop& stop, const std::vector<cpython::Frame>& frames,
                                  size_t locals_length, std::vector<std::string>& notes) {
  Conventions conventions = known_conventions();
  stop.values().annotate(conventions, locals_length);
  const std::vector<FrameNotes> details = conventions.annotate_python(frames, notes);
  Sites sites(stop.process(), stop.installation().library, conventions, {});
  std::vector<Frame> shown;
  shown.reserve(frames.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    shown.push_back({.site = sites.python(frames[i], 0, details[i].annotations),
                     .locals = details[i].locals,
                     .python = std::make_shared<cpython::Frame>(frames[i]),
                     .number = i});
  }
  return shown;
}

std::optional<ProcessStacks> read_at_signal(Stop& stop, int tid, size_t locals_length) {
  ProcessStacks stacks = stop.read_stacks({tid, Detail::kNames, false});
  const Frame* hook =
      stacks.threads.empty() ? nullptr : diagnose::innermost_python(stacks.threads[0]);
  if (!hook || !diagnose::runs(*hook, "show_exception_to_pyext", "sitecustomize.py"))
    return std::nullopt;
  cpython::Types& types = stop.values().types();
  const cpython::Object exception = diagnose::variable(stop, *hook, "exception");
  const auto frames = traceback_frames(types.python(), diagnose::variable(stop, *hook, "frames"));
  if (frames.empty()) return std::nullopt;
  stacks.notes.clear();
  ThreadStack traceback;
  traceback.tid = tid;
  traceback.name = stacks.threads[0].name;
  traceback.frames = with_variables(stop, frames, locals_length, stacks.notes);
  stacks.findings = {
      {.kind = "python_exception",
       .cause = fmt::format("An uncaught exception: {} raised {}.",
                            diagnose::place_of(*traceback.frames[0].site),
                            diagnose::text_of_object(stop, exception)),
       .tids = {tid},
       .facts = {{"type", types.of(exception).name}},
       .evidence = {
           "The frames below are those of its traceback, with their variables as they are now."}}};
  stacks.threads = {std::move(traceback)};
  stacks.role = diagnose::read_role(stop, stacks.notes);
  return stacks;
}

}  // namespace

void ask_for_uncaught_exceptions() {
  const std::string others = environment("PYTHONPATH");
  const std::string path = share_folder() + "/startup" + (others.empty() ? "" : ":" + others);
  ::setenv("PYTHONPATH", path.c_str(), 1);
}

bool may_announce_exception(const siginfo_t& info) {
  return info.si_signo == SIGWINCH && info.si_code == SI_TKILL;
}

std::optional<ProcessStacks> read_uncaught_exception(int tid, BinaryCache& binaries,
                                                     size_t locals_length) {
  LiveProcess process(tid, LiveProcess::Traced{});
  Program program(process, binaries);
  std::optional<ProcessStacks> stacks;
  process.while_stopped([&] { stacks = read_at_signal(program.stop(), tid, locals_length); });
  return stacks;
}

}  // namespace pyext::run
