#include "frontends/commands/table.h"

#include <algorithm>

#include "apps/doctor/doctor.h"
#include "frontends/commands/groups.h"
#include "inspect/target/debugged_target.h"
#include "packs/pack.h"
#include "platform/memory/omitted_reads.h"
#include "support/text.h"
#include "support/version.h"

namespace pyext {
namespace {

constexpr std::string_view kQueuedKernels =
    "Kernels that are still queued or running may not have written these values on the GPU yet.";

// Also after a failure, as a command may have printed values before it.
void run_with_notes_on_memory(const Command& command, Context& context,
                              const Arguments& arguments) {
  const OmittedReads omitted;
  const uint64_t device_reads = device_read_count();
  const auto print_note = [&] {
    if (arguments.has("json")) return;
    if (const std::string note = omitted.note(); !note.empty())
      context.print(context.style().warning(note) + "\n");
    if (device_read_count() != device_reads)
      context.print(context.style().faint(kQueuedKernels) + "\n");
  };
  try {
    command.run(context, arguments);
  } catch (const Error&) {
    print_note();
    throw;
  }
  print_note();
}

void check_set_up(Context& context, const Arguments& /*arguments*/) {
  const bool has_process = !context.debugger() || context.host().has_process();
  context.print(
      doctor::as_text(doctor::examine(has_process ? &context.stop() : nullptr), context.style()));
}

std::vector<Command> all_commands() {
  std::vector<Command> commands;
  for (const auto group :
       {stack_commands, frame_commands, variable_commands, tensor_commands, memory_commands,
        tensor_stop_commands, breakpoint_commands, stepping_commands, python_stop_commands}) {
    for (Command& command : group()) commands.push_back(std::move(command));
  }
  for (const Pack& pack : all_packs())
    std::ranges::copy(pack.commands, std::back_inserter(commands));
  commands.push_back(
      {.name = "doctor",
       .summary = "Check the debuggers, the CUDA set-up and the process, and say what to mend.",
       .run = check_set_up,
       .only_after_pyext = true});
  commands.push_back(
      {.name = "version",
       .summary = "Print pyext's version.",
       .run = [](Context& context, const Arguments&) { context.print(version_line() + "\n"); },
       .only_after_pyext = true});
  for (const Command& command : commands) {
    if (std::ranges::count(commands, command.name, &Command::name) > 1)
      throw Error("this build has two commands named {}. Rename one of them.", command.name);
  }
  return commands;
}

}  // namespace

std::span<const Command> command_table() {
  static const std::vector<Command> table = all_commands();
  return table;
}

const Command& find_command(std::string_view name) {
  const auto table = command_table();
  const auto found = std::ranges::find(table, name, &Command::name);
  if (found != table.end()) return *found;
  std::vector<std::string> names;
  for (const Command& command : table) names.emplace_back(command.name);
  throw Error("there is no command \"{}\". The commands are {}.", name, list_of(names));
}

void run_command(Context& context, std::string_view name, std::string_view line) {
  const Command& command = find_command(name);
  const Arguments arguments = parse_arguments(command, line);
  if (arguments.has("help")) {
    context.print(help_text(command));
  } else {
    run_with_notes_on_memory(command, context, arguments);
  }
}

}  // namespace pyext
