#include "commands/context.h"

#include "commands/command.h"
#include "torch/conventions.h"

namespace pyext {

ProcessStacks Context::read_stacks(const StackRequest& request) {
  Conventions conventions = common_conventions();
  torch::add_conventions(conventions);
  return pyext::read_stacks(process(), conventions, request);
}

int StandaloneContext::selected_thread() {
  const auto crash = process_.target().crash();
  return crash ? crash->tid : process_.target().info().pid;
}

void run_command(Context& context, std::string_view name, std::string_view line) {
  const Command& command = find_command(name);
  const Arguments arguments = parse_arguments(command, line);
  if (arguments.has("help")) {
    context.print(help_text(command));
  } else {
    command.run(context, arguments);
  }
}

}  // namespace pyext
