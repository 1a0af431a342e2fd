#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "inspect/cpython/frames.h"
#include "inspect/cpython/interpreters.h"
#include "inspect/stack/conventions.h"
#include "inspect/symbols/process.h"
#include "inspect/unwind/unwinder.h"

namespace pyext {

inline constexpr size_t kMaxThreads = 10'000;

struct PythonStack {
  int64_t interpreter = 0;
  cpython::FrameChain chain;
  std::vector<FrameNotes> notes;  // one for each frame, or none
  Remote<cpython::ThreadState> state;

  void annotate(size_t position, Annotation annotation) {
    notes.resize(chain.frames.size());
    notes.at(position).annotations.push_back(std::move(annotation));
  }
};

// A call in another thread that a thread works for.
struct DelegatedCall {
  std::string_view call;
  int tid = 0;  // 0 if the call is in none of the threads that were captured
  Address sp;   // of the native frame that made it
  bool is_guess = false;
};

// What must be copied from a thread while it stands still. Nothing in it has been named yet.
struct CapturedThread {
  Thread thread;
  Registers registers;
  Address pthread;
  NativeStack native;
  std::vector<PythonStack> python;  // one for each thread state, newest interpreter first
  bool state_known = true;          // whether `python` has all of its thread states
  bool gil_known = true;
  bool holds_gil = false;
  bool blocked_on_gil = false;
  bool in_collecting_interpreter = false;
  bool runs_collector = false;                // proved without symbols; false says nothing
  std::map<size_t, Annotations> annotations;  // for native frames, by position
  std::optional<DelegatedCall> delegated_call;
  // These two are only for capture_running(). A thread that is not stopped shows few registers.
  AddressRange not_unwound;          // the part of its stack for which those were too few
  bool needs_all_registers = false;  // to tell which memory its capture will read
};

struct Capture {
  cpython::Phase phase = cpython::Phase::kRunning;
  std::vector<CapturedThread> threads;
  std::vector<SuspendedFrames> suspended;
  std::vector<std::string> notes;
};

// Stops the target, copies the stack of every thread or `only` of one, and lets it go. Of more
// than kMaxThreads, some are left out, but never the `selected` one: see
// inspect/stack/thread_limit.h.
Capture capture(Process& process, const cpython::Installation& installation,
                const Conventions& conventions, std::optional<int> only,
                std::optional<int> selected = std::nullopt);

// These two serve to find out which memory a capture needs: see inspect/values/short_pause.h.
// The first does not stop the target. The second is for one that stands still.
Capture capture_running(Process& process, const cpython::Installation& installation,
                        const Conventions& conventions);
Capture capture_some(Process& process, const cpython::Installation& installation,
                     const Conventions& conventions, std::set<int> tids, bool with_names);

// Does what part of a capture's work can be done while the target runs. capture() does so itself.
void prepare_capture(Process& process, const cpython::Installation& installation,
                     const Conventions& conventions);

}  // namespace pyext
