#pragma once

#include <optional>
#include <string>
#include <vector>

#include "control/host.h"

// Tells whether a program that a process is about to start is worth following.
namespace pyext::control {

struct ChildCommand {
  std::string program;  // a path, or a name to look for on PATH
  std::vector<std::string> arguments;
};

// From the arguments of execve or posix_spawn. Throws ReadError.
ChildCommand read_child_command(Memory& memory, Address path, Address argv);

// What the selected thread is starting through the subprocess module, which forks before the C
// library learns of the program. Nothing if it is not in that module, or the command is unreadable.
std::optional<ChildCommand> command_of_subprocess(Host& host);

// Whether the program is Python, or a script or a command line that names Python, as that of
// `sh -c` or `timeout` may.
bool may_run_python(const ChildCommand& command, Process& process);

}  // namespace pyext::control
