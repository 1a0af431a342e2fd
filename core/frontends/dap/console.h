#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "frontends/dap/execution.h"

namespace pyext::dap {

// A line of the debug console that is a command, and no expression.
struct ConsoleCommand {
  std::string name;  // of one of pyext's; empty for one of the debugger's own
  std::string line;

  // "py-native-bt all", "pyext diagnose", or "-exec info registers". A name with no dash could be a
  // variable, and so needs "pyext" before it.
  static std::optional<ConsoleCommand> parse(std::string_view text);

  // In that frame, if the program is stopped. Returns what it printed.
  std::string run(int frame, Execution& execution, Services& services) const;
};

}  // namespace pyext::dap
