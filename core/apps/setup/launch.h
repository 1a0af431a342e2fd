#pragma once

#include <string>
#include <vector>

#include "apps/setup/debuggers.h"

namespace pyext {

// A command line whose first word is a real program, as a debugger needs it. A script gets its
// interpreter, and a shim of pyenv or the like gives way to what it would run. Throws an Error if
// there is no such program.
std::vector<std::string> resolve_command(std::vector<std::string> command);

// The command line of `pyext gdb ARG…` and its kin. What follows "--" is the program to debug.
std::vector<std::string> debugger_command(DebuggerKind kind,
                                          const std::vector<std::string>& arguments);

}  // namespace pyext
