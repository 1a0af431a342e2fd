#include "commands/context.h"

#include "commands/command.h"
#include "torch/conventions.h"

namespace pyext {

const cpython::Installation& Stop::installation() {
  return installation_ ? *installation_ : installation_.emplace(cpython::find_python(process_));
}

Values& Stop::values() {
  if (!values_) {
    const std::optional<cpython::Python>& python = installation().python;
    values_ = std::make_unique<Values>(process_, python ? &*python : nullptr);
  }
  return *values_;
}

ProcessStacks Stop::read_stacks(const StackRequest& request, std::optional<size_t> locals_length) {
  Conventions conventions = common_conventions();
  torch::add_conventions(conventions);
  values().annotate(conventions, locals_length);
  return pyext::read_stacks(process_, installation(), conventions, request);
}

int StandaloneContext::selected_thread() {
  Target& target = stop_.process().target();
  const auto crash = target.crash();
  return crash ? crash->tid : target.info().pid;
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
