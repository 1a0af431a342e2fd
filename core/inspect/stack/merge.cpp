#include "inspect/stack/merge.h"

#include <algorithm>
#include <array>

#include "inspect/stack/capture.h"
#include "inspect/stack/first_fault.h"
#include "inspect/stack/fold.h"
#include "inspect/stack/pairing.h"
#include "inspect/stack/sites.h"
#include "inspect/stack/workers.h"
#include "inspect/target/target_files.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace pyext {
namespace {

constexpr std::array<std::string_view, 1> kGilFunctions{"take_gil"};
constexpr std::array<std::string_view, 5> kCollectorFunctions{
    "gc_collect", "_PyGC_Collect", "PyGC_Collect", "collect_with_callback", "_Py_RunGC"};

// A function of the agent that stands between the program's own has `pass_on` in its name.
void hide_passing_frames(ThreadStack& stack) {
  const auto passes_on = [](const Frame& frame) {
    return frame.site->file == kAgentFile && contains(frame.site->function, "pass_on");
  };
  const auto unplaced = std::span(stack.frames).last(std::min(stack.unplaced, stack.frames.size()));
  stack.unplaced -= static_cast<size_t>(std::ranges::count_if(unplaced, passes_on));
  std::erase_if(stack.frames, passes_on);
}

// So that a thread at a Python breakpoint is shown at its line.
void hide_agent(ThreadStack& stack) {
  std::vector<Frame>& frames = stack.frames;
  hide_passing_frames(stack);
  const auto first = std::ranges::find_if(frames, is_python);
  if (first == frames.end() || first->site->file != kAgentFile ||
      frames[0].site->function != "ctermid")
    return;
  stack.agent = first->python;
  const auto own = std::find_if(
      first, frames.end(), [](const Frame& f) { return f.python && f.site->file != kAgentFile; });
  frames.erase(frames.begin(), own);
  stack.unplaced = std::min(stack.unplaced, frames.size());
}

class Merger {
 public:
  Merger(Sites& sites, const cpython::Installation& installation, Detail detail)
      : sites_(sites), installation_(installation), detail_(detail) {}

  ThreadStack merge(const CapturedThread& thread, bool crashed) {
    ThreadStack stack;
    stack.tid = thread.thread.tid;
    stack.name = thread.thread.name;
    stack.registers = thread.registers;
    stack.pthread = thread.pthread;
    if (thread.state_known) stack.has_python_state = !thread.python.empty();
    if (thread.state_known && thread.gil_known) stack.gil = gil_use(thread);
    stack.collecting = thread.runs_collector ||
                       (thread.in_collecting_interpreter && runs_any(thread, kCollectorFunctions));
    add_frames(thread, crashed, stack);
    hide_agent(stack);
    size_t number = 0;
    for (Frame& frame : stack.frames) frame.number = frame.folded ? number : number++;
    if (!thread.native.why_cut.empty()) {
      stack.notes.push_back(fmt::format("The native stack ends early: {}.", thread.native.why_cut));
    }
    if (!thread.native.why_gap.empty())
      stack.notes.push_back(fmt::format("The native stack has a gap: {}.", thread.native.why_gap));
    for (const PythonStack& python : thread.python) {
      if (python.chain.why_cut.empty()) continue;
      stack.notes.push_back(fmt::format("The Python stack ends early: {}.", python.chain.why_cut));
    }
    return stack;
  }

  SuspendedStack merge(const SuspendedFrames& captured) {
    SuspendedStack stack{{},           captured.kind, captured.name,
                         captured.tid, captured.id,   captured.awaited};
    for (size_t i = 0; i < captured.frames.size(); ++i) {
      const FrameNotes* notes = i < captured.notes.size() ? &captured.notes[i] : nullptr;
      stack.frames.push_back(python_frame({&captured.frames[i], notes}, {}));
      stack.frames.back().number = i;
    }
    if (!captured.why_cut.empty())
      stack.notes.push_back(fmt::format("The stack ends early: {}.", captured.why_cut));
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
    if (site.function == "_Py_CheckFunctionResult") return LoopHint::kResultCheck;
    return site.function == "_PyEval_EvalFrameDefault" ? LoopHint::kYes : LoopHint::kNo;
  }

  void add_frames(const CapturedThread& thread, bool crashed, ThreadStack& stack) {
    const std::vector<NativeFrame>& natives = thread.native.frames;
    std::vector<LoopHint> hints;
    std::vector<FoldInput> fold_inputs;
    for (size_t i = 0; i < natives.size(); ++i) {
      const Site& site = *sites_.named(natives[i]);
      hints.push_back(loop_hint(site));
      fold_inputs.push_back({site.glue, site.function, i == 0 ? crashed : natives[i].interrupted});
    }
    const Pairing pairing = pair_frames(thread, hints);
    const bool python_shown = !pairing.frames.empty() &&
                              (pairing.frames.front().native || !thread.native.why_cut.empty());
    const std::vector<bool> keep = frames_to_keep(fold_inputs, python_shown);

    auto python = pairing.frames.begin();
    for (size_t i = 0; i < natives.size(); ++i) {
      check_interrupt();
      const NativeFrame& native = natives[i];
      const size_t first = stack.frames.size();
      const auto add_python = [&] {
        for (; python != pairing.frames.end() && python->native == i; ++python) {
          stack.frames.push_back(python_frame(*python, native));
        }
      };
      // Python frames are called by their loop, unless the thread stands in the loop itself.
      if (!native.interrupted) add_python();
      add_native(native, keep[i], fold_inputs[i].faulted, stack.frames);
      if (const auto found = thread.annotations.find(i); found != thread.annotations.end())
        stack.frames.back().site = sites_.annotated(stack.frames.back().site, found->second);
      add_python();
      // A gap comes before the Python frames that this frame runs.
      (native.recovery == Recovery::kAfterGap ? stack.frames[first] : stack.frames.back())
          .recovery = native.recovery;
    }
    stack.unplaced = static_cast<size_t>(pairing.frames.end() - python);
    stack.why_unplaced = pairing.why_unplaced;
    for (; python != pairing.frames.end(); ++python) {
      stack.frames.push_back(python_frame(*python, {}));
    }
  }

  Frame python_frame(const PairedFrame& paired, const NativeFrame& runner) {
    const FrameNotes notes = paired.notes ? *paired.notes : FrameNotes{};
    const SitePtr& site = sites_.python(*paired.frame, paired.interpreter, notes.annotations);
    return {.site = site,
            .pc = runner.pc,
            .sp = runner.sp,
            .locals = notes.locals,
            .python = std::make_shared<cpython::Frame>(*paired.frame),
            .is_wrapper = !site->glue.empty()};
  }

  bool wants_dwarf(const Site& site, bool keep, bool faulted) const {
    if (detail_ != Detail::kShownFrames) return detail_ == Detail::kAllFrames;
    if (site.glue == kRuntimeGlue) return faulted;
    // The user's own function may be inlined into any other kind of glue.
    return keep || site.glue != kInterpreterGlue;
  }

  void add_native(const NativeFrame& native, bool keep, bool faulted, std::vector<Frame>& frames) {
    const SitePtr& named = sites_.named(native);
    const auto has_number = [](const Site& site) { return site.glue.empty() || site.keeps_number; };
    const auto add = [&](const SitePtr& site, bool numbered, bool must_show) {
      const bool follows_namesake = site->wraps_namesake && !frames.empty() &&
                                    !frames.back().folded &&
                                    frames.back().site->function == site->function;
      frames.push_back({site, native.pc, native.sp, !numbered, native.guessed});
      frames.back().is_wrapper =
          numbered && (follows_namesake || (site->keeps_number && !must_show));
    };
    if (!wants_dwarf(*named, keep, faulted)) {
      add(named, keep || has_number(*named), keep);
      return;
    }
    const bool hidden_whole = named->glue == kInterpreterGlue || named->glue == kRuntimeGlue;
    const std::vector<SitePtr>& sites = sites_.located(native);
    bool any_numbered = false;
    bool any_own = false;
    for (const SitePtr& site : sites) {
      const bool has_faulted = faulted && site == sites.front();
      const bool is_kept = keep && site == sites.back();
      const bool numbered = (has_number(*site) && !hidden_whole) || has_faulted ||
                            (is_kept && (hidden_whole || !any_numbered));
      add(site, numbered, has_faulted || (is_kept && !any_own));
      any_numbered = any_numbered || numbered;
      any_own = any_own || site->glue.empty();
    }
  }

  Sites& sites_;
  const cpython::Installation& installation_;
  Detail detail_;
};

// Only for a function without DWARF: with it, the debugger shows the arguments itself.
void add_arguments(const Conventions& conventions, const Sites& sites, const CapturedThread& thread,
                   ThreadStack& stack) {
  if (conventions.argument_readers.empty() || thread.native.frames.empty()) return;
  Frame& innermost = stack.frames.front();
  if (!innermost.site->file.empty()) return;
  std::vector<ShownVariable> arguments;
  for (const Conventions::ArgumentReader& read : conventions.argument_readers) {
    std::ranges::move(
        read(innermost.site->symbol, sites.entry(thread.native.frames.front()), thread.registers),
        std::back_inserter(arguments));
  }
  if (!arguments.empty())
    innermost.locals = std::make_shared<std::vector<ShownVariable>>(std::move(arguments));
}

// Makes the thread's innermost frame stand for the instruction before its pc, as a caller's does.
void step_back(Capture& captured, std::optional<int> tid) {
  for (CapturedThread& each : captured.threads) {
    if (each.thread.tid == tid && !each.native.frames.empty())
      each.native.frames.front().interrupted = false;
  }
}

// With one thread, the thread that it works for too.
Capture capture_requested(Process& process, const cpython::Installation& installation,
                          Conventions conventions, const StackRequest& request) {
  if (request.only_thread || !request.look_at_others || request.suspended == Suspended::kNone)
    conventions.suspended_stacks = nullptr;
  conventions.reads_variables_of_alike = request.suspended == Suspended::kWithAllVariables;
  if (request.look_at_others) link_workers_in_captures(process, installation.library, conventions);
  if (request.at_last_instruction) {
    conventions.inspectors.emplace_back(
        [&](Capture& captured) { step_back(captured, request.only_thread); });
  }
  if (!request.only_thread)
    return capture(process, installation, conventions, std::nullopt, request.selected_thread);
  Capture captured;
  process.target().while_stopped([&] {
    captured = capture(process, installation, conventions, request.only_thread);
    if (!request.look_at_others || captured.threads.empty()) return;
    const CapturedThread& thread = captured.threads.front();
    if (!thread.delegated_call && !(installation.python && may_be_worker(thread))) return;
    captured = capture(process, installation, conventions, std::nullopt, request.only_thread);
    int caller = 0;
    for (const CapturedThread& each : captured.threads) {
      if (each.thread.tid == request.only_thread && each.delegated_call)
        caller = each.delegated_call->tid;
    }
    std::erase_if(captured.threads, [&](const CapturedThread& each) {
      return each.thread.tid != request.only_thread && each.thread.tid != caller;
    });
  });
  return captured;
}

// `stacks` are in the order of the capture's threads.
void add_callers(const Capture& captured, std::vector<ThreadStack>& stacks) {
  for (size_t i = 0; i < stacks.size(); ++i) {
    const std::optional<DelegatedCall>& delegated_call = captured.threads[i].delegated_call;
    if (!delegated_call || delegated_call->tid == 0) continue;
    const auto other = std::ranges::find(stacks, delegated_call->tid, &ThreadStack::tid);
    if (other == stacks.end()) continue;
    Caller caller{other->tid, other->name, delegated_call->call, {}, delegated_call->is_guess};
    std::ranges::copy_if(other->frames, std::back_inserter(caller.frames), [&](const Frame& frame) {
      return frame.python && (!frame.sp || frame.sp > delegated_call->sp);
    });
    stacks[i].caller = std::move(caller);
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

ProcessStacks read_stacks(Process& process, const cpython::Installation& installation,
                          const Conventions& conventions, const StackRequest& request) {
  const Capture captured = capture_requested(process, installation, conventions, request);
  if (request.detail == Detail::kAllFrames) begin_unpacking_debug_info(process, captured);

  ProcessInfo info = process.target().info();
  ProcessStacks result{info.pid,
                       std::move(info.host),
                       installation.version ? installation.version->text() : "",
                       installation.python && installation.python->layout.free_threaded,
                       request.look_at_others ? process.target().crash() : std::nullopt,
                       std::move(info.notes),
                       {}};
  result.command = std::move(info.command);
  std::ranges::move(notes_on(installation, captured), std::back_inserter(result.notes));

  if (std::string limits = process.c_runtime().limits(); !limits.empty())
    result.notes.push_back(std::move(limits));

  if (result.crash) result.crash = first_fault(process, captured, *result.crash);
  const auto crashed = [&](int tid) { return result.crash && result.crash->tid == tid; };
  Sites sites(process, installation.library, conventions, captured);
  if (request.detail == Detail::kAllFrames) sites.locate_ahead(captured);
  Merger merger(sites, installation, request.detail);
  for (const CapturedThread& thread : captured.threads) {
    ThreadStack& stack =
        result.threads.emplace_back(merger.merge(thread, crashed(thread.thread.tid)));
    if (process.target().stands_still()) add_arguments(conventions, sites, thread, stack);
    // A program that never imports threading has no names, but this is the one it would get.
    if (stack.name.empty() && stack.has_python_state == true && stack.tid == result.pid) {
      stack.name = "MainThread";
    }
  }
  add_callers(captured, result.threads);
  std::erase_if(result.threads, [&](const ThreadStack& thread) {
    return request.only_thread && thread.tid != request.only_thread;
  });
  for (const SuspendedFrames& each : captured.suspended) {
    if (!request.only_thread) result.suspended.push_back(merger.merge(each));
  }
  std::ranges::copy(sites.notes(), std::back_inserter(result.notes));
  Target& target = process.target();
  std::ranges::copy(
      target.answers().ask("refused files", "", [&] { return target.files().notes(); }),
      std::back_inserter(result.notes));
  if (!request.only_thread && std::ranges::none_of(result.threads, &ThreadStack::collecting) &&
      std::ranges::any_of(captured.threads, &CapturedThread::in_collecting_interpreter)) {
    result.notes.emplace_back("A thread is collecting garbage, but pyext cannot tell which.");
  }
  std::ranges::stable_sort(result.threads, {}, [&](const ThreadStack& thread) {
    return std::pair(!crashed(thread.tid), thread.tid != result.pid);
  });
  return result;
}

}  // namespace pyext
