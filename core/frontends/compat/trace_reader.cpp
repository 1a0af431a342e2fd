#include "frontends/compat/trace_reader.h"

#include <algorithm>

#include "frontends/compat/python_frames.h"
#include "inspect/stack/capture.h"
#include "inspect/stack/merge.h"
#include "inspect/values/knowledge.h"
#include "support/best_effort.h"

namespace pyext::compat {
namespace {

int value_length(int verbosity) {
  constexpr int kLengthPerFlag = 128;
  constexpr int kMostFlags = 16;  // Nested containers are written by recursion.
  return kLengthPerFlag * std::min(verbosity, kMostFlags);
}

TraceFrame native_trace_frame(const Frame& frame) {
  const Site& site = *frame.site;
  const std::string& file = site.file.empty() ? site.module : site.file;
  return {.name = site.function.empty() ? fmt::format("{:#x}", frame.pc.value()) : site.function,
          .file = file.empty() ? "?" : file,
          .module = site.module.empty() ? std::nullopt : std::optional(site.module),
          .line = site.line,
          .is_entry = true,
          .is_shim_entry = true};
}

class TraceReader {
 public:
  TraceReader(const cpython::Python& python, const TraceRequest& request, ProcessTrace& trace)
      : python_(python), describer_(python, value_length(request.verbosity)), trace_(trace) {}

  // Runs while the target stands still.
  void add_threads(Capture& capture) {
    std::unordered_map<Address, const CapturedThread*> by_state;
    for (const CapturedThread& thread : capture.threads) {
      // A thread that has run in several interpreters is listed once.
      if (!thread.python.empty()) by_state.emplace(thread.python.back().state, &thread);
    }
    if (by_state.empty()) return;  // as in the rehearsal before the pause
    for (const cpython::Interpreter& interpreter : cpython::read_runtime(python_).interpreters) {
      const auto names = cpython::read_thread_names(python_, interpreter);
      for (const cpython::ThreadInfo& state : interpreter.threads) {
        const auto found = by_state.find(state.address);
        if (found == by_state.end()) continue;
        const CapturedThread& thread = *found->second;
        const auto name = names.find(state.pthread);
        trace_.threads.push_back(
            {.pthread = state.pthread,
             .tid = thread.thread.tid,
             .name = name == names.end() ? std::nullopt : std::optional(name->second),
             .holds_gil = thread.holds_gil,
             .frames = python_frames(thread, capture.notes)});
      }
    }
  }

  void add_native_frames(const ProcessStacks& stacks) {
    std::unordered_map<int, const ThreadStack*> by_tid;
    for (const ThreadStack& stack : stacks.threads) by_tid.emplace(stack.tid, &stack);
    for (ThreadTrace& thread : trace_.threads) {
      if (thread.tid == 0 || !by_tid.contains(thread.tid)) continue;
      const ThreadStack& stack = *by_tid.at(thread.tid);
      thread.frames = merged_frames(stack);
      for (const std::string& note : stack.notes)
        trace_.notes.push_back(fmt::format("Thread {}: {}", thread.tid, note));
    }
  }

  void add_notes_on_python(const Capture& capture) {
    for (const CapturedThread& thread : capture.threads) {
      for (const PythonStack& stack : thread.python) {
        if (stack.chain.why_cut.empty()) continue;
        trace_.notes.push_back(fmt::format("Thread {}: The Python stack ends early: {}.",
                                           thread.thread.tid, stack.chain.why_cut));
      }
    }
  }

 private:
  std::vector<TraceFrame> python_frames(const CapturedThread& thread,
                                        std::vector<std::string>& notes) {
    std::vector<TraceFrame> all;
    for (const PythonStack& stack : thread.python) {
      const std::vector<cpython::Frame>& frames = stack.chain.frames;
      for (size_t i = 0; i < frames.size(); ++i) {
        const cpython::Frame& frame = frames[i];
        std::vector<TraceFrame>& described = described_[frame.address];
        described = {{.name = frame.code->function, .file = frame.code->file, .line = frame.line}};
        best_effort("read all of a frame", notes, [&] {
          described = describer_.describe(frame, i + 1 < frames.size() ? &frames[i + 1] : nullptr);
        });
        all.insert(all.end(), described.begin(), described.end());
      }
    }
    return all;
  }

  std::vector<TraceFrame> merged_frames(const ThreadStack& stack) {
    std::vector<TraceFrame> all;
    for (const Frame& frame : stack.frames) {
      if (frame.python) {
        std::ranges::copy(described_[frame.python->address], std::back_inserter(all));
      } else if (!frame.folded) {
        all.push_back(native_trace_frame(frame));
      }
    }
    return all;
  }

  const cpython::Python& python_;
  PythonFrames describer_;
  ProcessTrace& trace_;
  std::unordered_map<Address, std::vector<TraceFrame>> described_;  // by the frame's address
};

}  // namespace

ProcessTrace read_trace(Process& process, const TraceRequest& request) {
  ProcessTrace trace{.pid = process.target().info().pid};
  const cpython::Installation installation = cpython::find_python(process);
  if (!installation.python || !installation.version) {
    if (!installation.problem.empty()) throw Error(installation.problem);
    throw Error("process {} does not run Python. `pyext dump` shows its native stacks.", trace.pid);
  }
  trace.python_version = installation.version->text();

  TraceReader reader(*installation.python, request, trace);
  Conventions conventions = request.native ? known_conventions() : Conventions();
  conventions.inspectors.emplace_back([&](Capture& captured) { reader.add_threads(captured); });
  if (request.native) {
    const ProcessStacks stacks =
        read_stacks(process, installation, conventions, {.suspended = Suspended::kNone});
    trace.notes = stacks.notes;
    reader.add_native_frames(stacks);
  } else {
    const Capture captured = capture(process, installation, conventions, std::nullopt);
    trace.notes = captured.notes;
    reader.add_notes_on_python(captured);
  }
  return trace;
}

}  // namespace pyext::compat
