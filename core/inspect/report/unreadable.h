#pragma once

#include <optional>
#include <string>

namespace pyext {

// A process that may run Python, and that a dump could not read.
struct UnreadableProcess {
  int pid = 0;
  std::optional<std::string> host;
  std::string name;  // the kernel's name for it
  std::string reason;
};

}  // namespace pyext
