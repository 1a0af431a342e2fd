#include "inspect/diagnose/crashes/missing_gil.h"

#include <algorithm>
#include <array>

#include "inspect/cpython/interpreters.h"
#include "inspect/diagnose/crashes/api_call.h"
#include "inspect/diagnose/crashes/fatal_error.h"
#include "inspect/diagnose/evidence.h"
#include "support/text.h"

namespace pyext::diagnose {
namespace {

constexpr auto kNeedNoGil = std::to_array<std::string_view>({"PyMem_Raw",
                                                             "_PyMem_Raw",
                                                             "PyThread_",
                                                             "PyGILState_Ensure",
                                                             "PyGILState_Check",
                                                             "PyEval_RestoreThread",
                                                             "PyEval_Acquire",
                                                             "PyThreadState_New",
                                                             "PyThreadState_Delete",
                                                             "PyThreadState_Swap",
                                                             "PyInterpreterState_",
                                                             "PyMutex_",
                                                             "PyOS_",
                                                             "PyTime_",
                                                             "PyTraceMalloc_",
                                                             "Py_AddPendingCall",
                                                             "Py_DecodeLocale",
                                                             "Py_EncodeLocale",
                                                             "Py_FatalError",
                                                             "_Py_Fatal"});

// These never let go of the GIL themselves, as a call of a Python function may.
constexpr auto kKeepTheGil = std::to_array<std::string_view>(
    {"PyList_",        "PyTuple_",        "PyDict_",       "PySet_",       "PyLong_",
     "PyFloat_",       "PyBytes_From",    "PyByteArray_",  "PyUnicode_",   "PyErr_Set",
     "PyErr_Format",   "PyObject_Malloc", "PyObject_Free", "PyMem_",       "Py_BuildValue",
     "_Py_BuildValue", "_PyObject_New",   "_PyObject_GC_", "PyObject_GC_", "PyType_Generic"});

// With no GIL to hold, a thread must still attach its thread state. The flags that say so follow
// the eval breaker.
bool is_detached(const cpython::Python& python, const ThreadStack& thread) {
  constexpr uint32_t kActive = 1U << 4;
  for (const cpython::Interpreter& interpreter : cpython::read_runtime(python).interpreters) {
    for (const cpython::ThreadInfo& state : interpreter.threads) {
      const Address flags = python.layout.pending.thread_breaker.in(state.address) + kWord;
      if (state.pthread == thread.pthread && (python.memory.read<uint32_t>(flags) & kActive) != 0)
        return false;
    }
  }
  return true;
}

bool lacks_gil(const cpython::Python& python, const ThreadStack& thread) {
  return thread.gil == GilUse::kNone &&
         (!python.layout.free_threaded || is_detached(python, thread));
}

bool complains_of_gil(std::string_view message) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"GIL held", "holding the GIL", "NULL tstate", "no current thread", "active thread state"});
  return std::ranges::any_of(kWords, [&](auto words) { return contains(message, words); });
}

bool surely_needs_gil(const ApiCall& call) {
  const std::string& function = call.function;
  return starts_with_any(function, kKeepTheGil) && !starts_with_any(function, kNeedNoGil);
}

Finding call_without_gil(const Incident& incident, const ThreadStack& thread, const ApiCall& call) {
  const bool is_free_threaded = incident.stacks.free_threaded;
  const bool is_native = thread.has_python_state == false;
  Finding found = incident.finding(
      "no_gil",
      fmt::format(
          "The C API was used without {}: {}.",
          is_free_threaded ? "the GIL (in this build, an attached thread state)" : "the GIL",
          call.text("native code")),
      is_native ? "Put PyGILState_Ensure() and PyGILState_Release() around its use of Python."
                : "Take the GIL back before that call, or move the call out of the part that "
                  "releases it.");
  found.evidence.push_back(
      fmt::format("Thread {} {}.", thread_label(thread.tid, thread.name),
                  is_native ? "was started by native code, and has no Python thread state"
                            : "had released the GIL"));
  call.add_facts(found);
  return found;
}

// The function that released the GIL is gone from the stack.
Finding returned_without_gil(const Incident& incident) {
  Finding found = incident.finding(
      "no_gil",
      "The interpreter ran without the GIL: a native function returned without taking it back, or "
      "jumped to the C API as its last step.",
      "Look for a return or an exception between Py_BEGIN_ALLOW_THREADS and Py_END_ALLOW_THREADS.");
  add_python_line(incident, found);
  return found;
}

// The thread that crashes is often the one that keeps the rules.
bool explain_race(const Incident& incident, std::vector<Finding>& findings) {
  for (const ThreadStack& other : incident.stacks.threads) {
    if (&other == &incident.thread || other.frames.empty() ||
        !is_interpreter_frame(other.frames.front()) || !lacks_gil(*incident.python(), other))
      continue;
    const auto call = innermost_api_call(incident.stop.process(), other.frames);
    if (!call || !call->caller || !surely_needs_gil(*call)) continue;
    Finding found = call_without_gil(incident, other, *call);
    found.tids.push_back(other.tid);
    found.evidence.emplace_back("That may have damaged what the thread that crashed was using.");
    found.is_guess = true;
    return put_first(std::move(found), findings);
  }
  return false;
}

}  // namespace

bool explain_missing_gil(const Incident& incident, std::vector<Finding>& findings) {
  const cpython::Python* python = incident.python();
  if (!python || cpython::read_runtime(*python).phase == cpython::Phase::kStarting) return false;
  const auto first = std::ranges::find_if_not(incident.frames, is_runtime_frame);
  if (first == incident.frames.end() || !is_interpreter_frame(*first)) return false;
  const bool complained = complains_of_gil(interpreters_complaint(findings));
  if (!complained && !lacks_gil(*python, incident.thread)) return explain_race(incident, findings);
  if (!complained && find_kind(findings, "fatal_error")) return false;

  // Without the GIL there is no current thread state, so the first use of one is a null pointer.
  // The standard library's modules release the GIL too, but the core runs little code without it.
  const Frame& top = incident.frames.front();
  const bool missed_state =
      incident.used_null() && is_interpreter_frame(top) &&
      incident.stop.process().libraries().at(top.pc) == incident.stop.installation().library;
  const auto call = innermost_api_call(incident.stop.process(), incident.frames);
  if (!call) {
    if (!complained && !missed_state) return false;
    Finding found = returned_without_gil(incident);
    found.is_guess = !complained;
    return put_first(std::move(found), findings);
  }
  if (!complained && starts_with_any(call->function, kNeedNoGil)) return false;
  const bool is_certain = complained || missed_state || surely_needs_gil(*call) ||
                          (call->caller && incident.thread.has_python_state == false);
  if (!is_certain && (!call->caller || !is_interpreter_frame(top))) return false;
  Finding found = call_without_gil(incident, incident.thread, *call);
  add_python_line(incident, found);
  found.is_guess = !is_certain;
  return put_first(std::move(found), findings);
}

}  // namespace pyext::diagnose
