#pragma once

#include <span>
#include <string_view>

#include "packs/command.h"
#include "packs/context.h"

// The commands that every debugger and `pyext dump -x` offer: pyext's own, and those of the packs.
namespace pyext {

std::span<const Command> command_table();

// Throws an Error that lists the commands.
const Command& find_command(std::string_view name);

// Runs the command `name` with the arguments in `line`.
void run_command(Context& context, std::string_view name, std::string_view line);

}  // namespace pyext
