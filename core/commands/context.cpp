#include "commands/context.h"

#include "commands/command.h"
#include "target/omitted_reads.h"

namespace pyext {

namespace {

[[noreturn]] void refuse_without_debugger() {
  throw Error("this command needs a debugger. Start one with `pyext gdb -- python ARG…`.");
}

// Also after a failure, as a command may have printed values before it.
void run_and_name_omitted_memory(const Command& command, Context& context,
                                 const Arguments& arguments) {
  const OmittedReads omitted;
  const auto print_note = [&] {
    if (const std::string note = omitted.note(); !note.empty() && !arguments.has("json"))
      context.print(context.style().warning(note) + "\n");
  };
  try {
    command.run(context, arguments);
  } catch (const Error&) {
    print_note();
    throw;
  }
  print_note();
}

}  // namespace

control::Controller& StandaloneContext::controller() {
  refuse_without_debugger();
}

control::Host& StandaloneContext::host() {
  refuse_without_debugger();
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
    run_and_name_omitted_memory(command, context, arguments);
  }
}

}  // namespace pyext
