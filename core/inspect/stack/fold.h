#pragma once

#include <string_view>
#include <vector>

namespace pyext {

// What the fold needs to know about a native frame.
struct FoldInput {
  std::string_view glue;
  bool faulted = false;  // a signal was raised here
  bool aborts = false;
};

// For each native frame of a thread, innermost first, whether it is shown even if it is glue.
// `python_shown` says that Python frames stand in for the interpreter's own.
std::vector<bool> frames_to_keep(const std::vector<FoldInput>& frames, bool python_shown);

}  // namespace pyext
