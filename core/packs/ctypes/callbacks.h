#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "inspect/diagnose/crashes/incident.h"

// A callback is a closure of libffi: a little machine code, and pointers into a Python object. When
// that object is freed, native code that still has the closure's address runs on freed memory.
namespace pyext::ctypes {

enum class CallbackState : uint8_t { kUnknown, kAlive, kFreed };

// A library that makes callbacks with libffi.
struct CallbackLibrary {
  std::string_view name;
  std::string_view file_prefix;  // of its extension module
  // Whether a word of the closure's frames points to its record of a callback, and how that is.
  // Null if freeing a callback always destroys the closure's code, so that it has no frames.
  std::function<CallbackState(Address word)> state_at;
};

// Puts a `freed_callback` first if native code has called one, and drops the findings that then
// describe only what the freed memory led to. Returns whether it did.
bool explain_freed_callback(const diagnose::Incident& incident, const CallbackLibrary& library,
                            std::vector<Finding>& findings);

}  // namespace pyext::ctypes
