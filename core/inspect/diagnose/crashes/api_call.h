#pragma once

#include <optional>
#include <span>
#include <string>

#include "inspect/diagnose/crashes/incident.h"
#include "inspect/diagnose/frames.h"

// Finds the place in a stack where native code called Python's C API, and who that code is.
namespace pyext::diagnose {

// The code that the first of `frames` belong to, for a user: binding libraries, the C++ library and
// Python's inline functions are passed over. Null if there is only Python code or the runtime.
const Frame* responsible_frame(std::span<const Frame> frames);
// "grab at camera.cpp:12 (camera.so)", "code in camera.so", or "a call through" and the kind of
// glue.
std::string name_of_code(const Frame& frame);
// Adds `function` and `library` to the facts.
void add_code_facts(const Frame& frame, Finding& finding);
// Adds the line of Python that the thread was running to the evidence, if there is one.
void add_python_line(const Incident& incident, Finding& finding);

struct ApiCall {
  const Frame* entry = nullptr;   // the interpreter's outermost frame
  const Frame* caller = nullptr;  // null if only the C library is left of it, after a tail call

  std::string function;  // empty if it is not known

  // "grab at camera.cpp:12 (camera.so) called PyList_New". `nobody` stands for a missing caller.
  std::string text(std::string_view nobody) const;
  // Adds `api`, and the caller's facts.
  void add_facts(Finding& finding) const;
};

// The call in which the first of `frames` runs, with no Python frame in between. Nothing if the
// frames do not start in the interpreter, or in the C library below it.
std::optional<ApiCall> innermost_api_call(Process& process, std::span<const Frame> frames);
// The outermost call among `frames`, whatever it has led to.
std::optional<ApiCall> outermost_api_call(Process& process, std::span<const Frame> frames);

}  // namespace pyext::diagnose
