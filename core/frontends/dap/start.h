#pragma once

#include "frontends/dap/services.h"

// The requests "launch" and "attach". Each leaves the program stopped, or throws an Error.
namespace pyext::dap {

struct Started {
  enum class How : uint8_t { kLaunched, kAttached, kCore };

  How how = How::kLaunched;
  int pid = 0;
  std::string name;
  std::vector<std::string> entry_files;  // of a launched program; one of them runs first
};

Started launch_program(const Json& arguments, Services& services);
// To a process, or to a core file.
Started attach_to_program(const Json& arguments, Services& services);

}  // namespace pyext::dap
