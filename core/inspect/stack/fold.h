#pragma once

#include <string_view>
#include <vector>

namespace pyext {

// What the fold needs to know about a native frame.
struct FoldInput {
  std::string_view glue;
  std::string_view function;
  bool faulted = false;  // a signal was raised here
};

// Whether this is one of the interpreter's functions that print "Fatal Python error" and abort.
bool reports_fatal_error(std::string_view function);
// Whether this is one of the C library's functions that call exit handlers and static destructors.
bool runs_exit_handlers(std::string_view function);

// For each native frame of a thread, innermost first, whether it is shown even if it is glue.
// `python_shown` says that Python frames stand in for the interpreter's own.
std::vector<bool> frames_to_keep(const std::vector<FoldInput>& frames, bool python_shown);

}  // namespace pyext
