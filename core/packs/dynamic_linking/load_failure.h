#pragma once

// Finds the loader's error that has ended a process.
//
// At lazy binding the loader exits by itself, with its message on the stack. An error of dlopen
// becomes a Python exception, and a process that this ends has finalized its interpreter by the
// time that a tracer sees it. The message is still on the heap then, but so is that of an
// exception that was caught. Only the last line of standard error tells the two apart.

#include <optional>
#include <string>

#include "inspect/values/stop.h"

namespace pyext::dynamic_linking {

struct LoadFailure {
  std::string message;    // the loader's
  std::string library;    // that needs the symbol or the version
  std::string symbol;     // mangled; empty if a whole version is missing
  std::string version;    // "GLIBCXX_3.4.32"; empty if the symbol has none
  std::string provider;   // the file that lacks the version
  bool is_guess = false;  // as to whether this is what ended the process
};

// Nothing unless the process is exiting because of such an error.
std::optional<LoadFailure> fatal_load_failure(Stop& stop, const ProcessStacks& stacks);

}  // namespace pyext::dynamic_linking
