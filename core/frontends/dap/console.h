#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace pyext::dap {

// A line of the debug console that is a command, and no expression.
struct ConsoleCommand {
  std::string name;  // of one of pyext's; empty for one of the debugger's own
  std::string line;

  // "py-native-bt all", "pyext diagnose", or "-exec info registers". A name with no dash could be a
  // variable, and so needs "pyext" before it.
  static std::optional<ConsoleCommand> parse(std::string_view text);
};

}  // namespace pyext::dap
