#include "inspect/stack/fold.h"

#include <algorithm>
#include <array>

#include "inspect/stack/stack.h"
#include "support/text.h"

namespace pyext {
namespace {

// These say why the frames inside them run, or what a thread waits for.
bool explains_callees(const FoldInput& frame) {
  constexpr auto kNames = std::to_array<std::string_view>({"abort", "pthread_exit",
                                                           "__pthread_exit", "__cxa_guard_acquire",
                                                           "pthread_once", "__pthread_once_slow"});
  return frame.glue == kRuntimeGlue &&
         (runs_exit_handlers(frame.function) || std::ranges::count(kNames, frame.function) > 0);
}

bool is_called_from_outside(const std::vector<FoldInput>& frames, size_t position) {
  return position + 1 < frames.size() && frames[position + 1].glue != kInterpreterGlue &&
         frames[position + 1].glue != kRuntimeGlue;
}

// Keeps the function that reported a fatal error, and the one that met it, such as none_dealloc.
void keep_fatal_error(const std::vector<FoldInput>& frames, std::vector<bool>& keep) {
  for (size_t i = 0; i + 1 < frames.size(); ++i) {
    if (!reports_fatal_error(frames[i].function) || reports_fatal_error(frames[i + 1].function))
      continue;
    keep[i] = true;
    if (frames[i + 1].glue == kInterpreterGlue && !frames[i + 1].function.empty())
      keep[i + 1] = true;
  }
}

// Keeps the function of the C API in which an extension's call crashed or waits for a lock.
void keep_api_function(const std::vector<FoldInput>& frames, size_t start,
                       std::vector<bool>& keep) {
  constexpr auto kLocks = std::to_array<std::string_view>(
      {"PyGILState_Ensure", "PyEval_RestoreThread", "PyEval_AcquireThread", "PyThread_acquire_lock",
       "PyMutex_Lock"});
  for (size_t i = start; i < frames.size(); ++i) {
    const FoldInput& frame = frames[i];
    if (frame.glue == kRuntimeGlue) continue;
    if (frame.glue != kInterpreterGlue || frame.function == "_PyEval_EvalFrameDefault") return;
    if (!is_called_from_outside(frames, i) || frame.function.empty()) continue;
    if (frames[start].faulted || starts_with_any(frame.function, kLocks)) keep[i] = true;
  }
}

}  // namespace

bool reports_fatal_error(std::string_view function) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"Py_FatalError", "_Py_Fatal", "_PyObject_AssertFailed", "Py_ExitStatusException"});
  return starts_with_any(function, kPrefixes);
}

bool runs_exit_handlers(std::string_view function) {
  return function == "exit" || function == "__run_exit_handlers" || function == "__cxa_finalize" ||
         function == "__call_tls_dtors";
}

std::vector<bool> frames_to_keep(const std::vector<FoldInput>& frames, bool python_shown) {
  std::vector<bool> keep(frames.size());
  for (size_t i = 0; i < frames.size(); ++i) {
    keep[i] = frames[i].faulted || explains_callees(frames[i]) ||
              (frames[i].glue == kInterpreterGlue && !python_shown);
  }
  for (size_t i = 0; i < frames.size(); ++i) {
    if (i == 0 || frames[i].faulted) keep_api_function(frames, i, keep);
  }
  keep_fatal_error(frames, keep);
  // Say where the thread is: the C library function that was called, such as pthread_cond_wait,
  // and the code that called it. The Python line says more than the interpreter's name for it.
  size_t first_own = 0;
  while (first_own < frames.size() && frames[first_own].glue == kRuntimeGlue) ++first_own;
  if (first_own > 0) keep[first_own - 1] = true;
  if (first_own < frames.size() && (first_own == 0 || frames[first_own].glue != kInterpreterGlue)) {
    keep[first_own] = true;
  }
  return keep;
}

}  // namespace pyext
