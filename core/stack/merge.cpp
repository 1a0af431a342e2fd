#include "stack/merge.h"

#include <algorithm>
#include <array>

#include "base/interrupt.h"
#include "base/text.h"
#include "stack/capture.h"
#include "stack/fold.h"
#include "stack/pairing.h"
#include "stack/sites.h"

namespace pyext {
namespace {

constexpr std::array<std::string_view, 1> kGilFunctions{"take_gil"};
constexpr std::array<std::string_view, 5> kCollectorFunctions{
    "gc_collect", "_PyGC_Collect", "PyGC_Collect", "collect_with_callback", "_Py_RunGC"};

class Merger {
 public:
  Merger(Sites& sites, const cpython::Installation& installation, Detail detail)
      : sites_(sites), installation_(installation), detail_(detail) {}

  ThreadStack merge(const CapturedThread& thread, bool crashed) {
    ThreadStack stack;
    stack.tid = thread.thread.tid;
    stack.name = thread.thread.name;
    stack.has_python_state = !thread.python.empty();
    if (thread.gil_known) stack.gil = gil_use(thread);
    stack.collecting = thread.runs_collector ||
                       (thread.in_collecting_interpreter && runs_any(thread, kCollectorFunctions));
    add_frames(thread, crashed, stack);
    if (!thread.native.why_cut.empty()) {
      stack.notes.push_back(fmt::format("The native stack ends early: {}.", thread.native.why_cut));
    }
    for (const PythonStack& python : thread.python) {
      if (python.chain.why_cut.empty()) continue;
      stack.notes.push_back(fmt::format("The Python stack ends early: {}.", python.chain.why_cut));
    }
    return stack;
  }

 private:
  bool runs_any(const CapturedThread& thread, std::span<const std::string_view> functions) const {
    return std::ranges::any_of(thread.native.frames, [&](const NativeFrame& frame) {
      const Site& site = *sites_.named(frame);
      return in_interpreter(site) && starts_with_any(site.function, functions);
    });
  }

  bool in_interpreter(const Site& site) const {
    return installation_.library && site.module == installation_.library->path();
  }

  GilUse gil_use(const CapturedThread& thread) const {
    if (thread.holds_gil) return GilUse::kHolds;
    // A waiter wakes every few milliseconds, and then only its frames give it away.
    const bool waits = thread.blocked_on_gil || runs_any(thread, kGilFunctions);
    return waits ? GilUse::kWaits : GilUse::kNone;
  }

  LoopHint loop_hint(const Site& site) const {
    if (!in_interpreter(site)) return LoopHint::kNo;
    if (site.function.empty()) return LoopHint::kUnnamed;
    return site.function == "_PyEval_EvalFrameDefault" ? LoopHint::kYes : LoopHint::kNo;
  }

  void add_frames(const CapturedThread& thread, bool crashed, ThreadStack& stack) {
    const std::vector<NativeFrame>& natives = thread.native.frames;
    std::vector<LoopHint> hints;
    std::vector<FoldInput> fold_inputs;
    for (size_t i = 0; i < natives.size(); ++i) {
      const Site& site = *sites_.named(natives[i]);
      hints.push_back(loop_hint(site));
      fold_inputs.push_back({site.glue, i == 0 ? crashed : natives[i].interrupted});
    }
    const Pairing pairing = pair_frames(thread, hints);
    const bool python_shown = !pairing.frames.empty() &&
                              (pairing.frames.front().native || !thread.native.why_cut.empty());
    const std::vector<bool> keep = frames_to_keep(fold_inputs, python_shown);

    auto python = pairing.frames.begin();
    for (size_t i = 0; i < natives.size(); ++i) {
      check_interrupt();
      const NativeFrame& native = natives[i];
      const auto add_python = [&] {
        for (; python != pairing.frames.end() && python->native == i; ++python) {
          stack.frames.push_back(
              {sites_.python(*python->frame, python->interpreter), native.pc, native.sp});
        }
      };
      // Python frames are called by their loop, unless the thread stands in the loop itself.
      if (!native.interrupted) add_python();
      add_native(native, keep[i], fold_inputs[i].faulted, stack.frames);
      add_python();
    }
    stack.unplaced = static_cast<size_t>(pairing.frames.end() - python);
    stack.why_unplaced = pairing.why_unplaced;
    for (; python != pairing.frames.end(); ++python) {
      stack.frames.push_back({sites_.python(*python->frame, python->interpreter), {}, {}});
    }
  }

  bool wants_dwarf(const Site& site, bool keep, bool faulted) const {
    if (detail_ != Detail::kShownFrames) return detail_ == Detail::kAllFrames;
    if (site.glue == kRuntimeGlue) return faulted;
    // The user's own function may be inlined into any other kind of glue.
    return keep || site.glue != kInterpreterGlue;
  }

  void add_native(const NativeFrame& native, bool keep, bool faulted, std::vector<Frame>& frames) {
    const SitePtr& named = sites_.named(native);
    const auto add = [&](const SitePtr& site, bool shown) {
      frames.push_back({site, native.pc, native.sp, !shown, native.guessed});
    };
    if (!wants_dwarf(*named, keep, faulted)) {
      add(named, keep || named->glue.empty());
      return;
    }
    const bool hidden_whole = named->glue == kInterpreterGlue || named->glue == kRuntimeGlue;
    const std::vector<SitePtr>& sites = sites_.located(native);
    bool any_shown = false;
    for (const SitePtr& site : sites) {
      const bool shown = (site->glue.empty() && !hidden_whole) ||
                         (faulted && site == sites.front()) ||
                         (keep && site == sites.back() && (hidden_whole || !any_shown));
      any_shown = any_shown || shown;
      add(site, shown);
    }
  }

  Sites& sites_;
  const cpython::Installation& installation_;
  Detail detail_;
};

// The collector's first passes leave no mark on the stack, but they run with the GIL held.
void find_collector_by_gil(const Capture& captured, std::vector<ThreadStack>& stacks) {
  if (std::ranges::any_of(stacks, &ThreadStack::collecting)) return;
  for (size_t i = 0; i < stacks.size(); ++i) {
    const CapturedThread& thread = captured.threads[i];
    stacks[i].collecting = thread.in_collecting_interpreter && thread.holds_gil;
  }
}

std::vector<std::string> notes_on(const cpython::Installation& installation,
                                  const Capture& captured) {
  std::vector<std::string> notes = captured.notes;
  if (!installation.problem.empty()) notes.push_back(installation.problem);
  if (captured.phase == cpython::Phase::kStarting) notes.emplace_back("Python is starting up.");
  if (captured.phase == cpython::Phase::kShuttingDown) {
    notes.emplace_back("Python is shutting down.");
  }
  return notes;
}

}  // namespace

ProcessStacks read_stacks(Process& process, const Conventions& conventions,
                          const StackRequest& request) {
  const cpython::Installation installation = cpython::find_python(process);
  const Capture captured = capture(process, installation, request.only_thread);

  ProcessInfo info = process.target().info();
  ProcessStacks result{info.pid,
                       std::move(info.host),
                       installation.version ? installation.version->text() : "",
                       installation.python && installation.python->layout.free_threaded,
                       process.target().crash(),
                       std::move(info.notes),
                       {}};
  std::ranges::move(notes_on(installation, captured), std::back_inserter(result.notes));

  const auto crashed = [&](int tid) { return result.crash && result.crash->tid == tid; };
  Sites sites(process, installation.library, conventions, captured);
  Merger merger(sites, installation, request.detail);
  for (const CapturedThread& thread : captured.threads) {
    ThreadStack& stack =
        result.threads.emplace_back(merger.merge(thread, crashed(thread.thread.tid)));
    // A program that never imports threading has no names, but this is the one it would get.
    if (stack.name.empty() && stack.has_python_state && stack.tid == result.pid) {
      stack.name = "MainThread";
    }
  }
  if (!request.only_thread) find_collector_by_gil(captured, result.threads);
  std::ranges::stable_sort(result.threads, {}, [&](const ThreadStack& thread) {
    return std::pair(!crashed(thread.tid), thread.tid != result.pid);
  });
  return result;
}

}  // namespace pyext
