#include "apps/doctor/doctor.h"
#include "apps/setup/setup.h"
#include "apps/setup/vscode.h"
#include "frontends/cli/program.h"
#include "inspect/target/live_process.h"
#include "inspect/values/program.h"
#include "support/folders.h"

namespace pyext::cli {
namespace {

bool setup(bool print_only, bool remove) {
  const std::string share = share_folder();
  if (print_only) print_load_lines(share, write_line);
  return print_only || (remove ? remove_plugins(write_line) : install_plugins(share, write_line));
}

void check(int pid) {
  BinaryCache binaries;
  std::optional<LiveProcess> process;
  std::optional<Program> program;
  if (pid != 0) program.emplace(process.emplace(pid), binaries);
  const Checks checks = doctor::examine(program ? &program->stop() : nullptr);
  write_output(doctor::as_text(checks, standard_output().style));
  if (pid == 0)
    write_line("`pyext doctor PID` also checks a process's Python, torch and device code.");
}

}  // namespace

void add_setup_commands(CLI::App& app, int& status) {
  static bool print_only = false;
  static bool remove = false;
  CLI::App* command =
      app.add_subcommand("setup", "Make gdb, lldb and cuda-gdb load the plugin at start");
  auto* print = command->add_flag("--print", print_only, "Print the lines and change nothing");
  auto* removal =
      command->add_flag("--remove", remove, "Take the lines out again")->excludes(print);
  static bool vscode = false;
  command
      ->add_flag("--vscode", vscode,
                 "Instead, install the VS Code extension and add to .vscode/launch.json")
      ->excludes(print, removal);
  command->footer("Example: pyext setup");
  command->callback([&] {
    if (vscode) set_up_vscode(share_folder(), write_line);
    status = vscode || setup(print_only, remove) ? 0 : kFailure;
  });

  static int pid = 0;
  command =
      app.add_subcommand("doctor", "Check the debuggers and the CUDA set-up, and say what to mend");
  command->add_option("PID", pid, "A process to check too")->type_name("");
  command->footer("Example: pyext doctor 4182");
  command->callback([] { check(pid); });
}

}  // namespace pyext::cli
