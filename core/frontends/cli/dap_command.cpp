#include "frontends/cli/program.h"
#include "frontends/dap/editor_terminal.h"
#include "frontends/dap/relay.h"

namespace pyext::cli {

void add_dap_command(CLI::App& app, int& status) {
  static std::string job_file;
  static std::string terminal;
  static std::vector<std::string> from_gdb;
  CLI::App* command = app.add_subcommand(
      "dap",
      "Be an editor's debug adapter for Python and native code, on standard input and output");
  command->footer(
      "An editor starts this command, and PYEXT_DEBUGGER chooses the debugger.\nExample, as an "
      "editor's adapter: env PYEXT_DEBUGGER=lldb pyext dap");
  // The adapter itself runs these two.
  command->add_option("--start", job_file)->group("")->allow_extra_args(false);
  command->add_option("--terminal", terminal)->group("");
  command->add_option("--program", from_gdb)->group("");
  command->callback([&] {
    if (!job_file.empty()) dap::Job::unpack(job_file).replace_this_process();
    if (terminal.empty()) {
      status = dap::run_adapter();
    } else {
      dap::run_placeholder(terminal);
    }
  });
}

}  // namespace pyext::cli
