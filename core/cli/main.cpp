#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "commands/inspect.h"
#include "setup/setup.h"
#include "target/core_file.h"
#include "target/live_process.h"

namespace pyext {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

void write_output(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write the output: {}", errno_text(errno));
  }
}

void report_failure(std::string_view message) {
  fmt::print(stderr, "pyext: {}\n", printable(message));
}

Output standard_output() {
  return {write_output, Style::for_output(::isatty(STDOUT_FILENO) != 0)};
}

void add_inspect_options(CLI::App& command, InspectOptions& options) {
  auto* full = command.add_flag("--full", options.full, "Show every frame, with addresses");
  auto* json = command.add_flag("--json", options.json, "Print the report as JSON");
  command.add_option("-x,--execute", options.commands, "Run this debugger command instead")
      ->type_name("COMMAND")
      ->allow_extra_args(false)
      ->excludes(full, json);
}

bool dump(const std::vector<int>& pids, const InspectOptions& options) {
  Inspector inspector(options, standard_output());
  bool succeeded = true;
  for (const int pid : pids) {
    try {
      LiveProcess process(pid);
      inspector.inspect(process);
    } catch (const Error& error) {
      report_failure(error.what());
      succeeded = false;
    }
  }
  inspector.finish();
  return succeeded;
}

void core(const std::string& path, const std::string& sysroot, const InspectOptions& options) {
  CoreFile file(path, {sysroot, {}});
  Inspector inspector(options, standard_output());
  inspector.inspect(file);
  inspector.finish();
}

bool setup(bool print_only, bool remove) {
  const std::string share =
      std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() / "share/pyext";
  const auto print = [](std::string_view line) { write_output(printable(line) + "\n"); };
  if (print_only) print_load_lines(share, print);
  return print_only || (remove ? remove_plugins(print) : install_plugins(share, print));
}

int run(int argc, char** argv) {
  CLI::App app("One stack of Python and native frames, from a running process or a core file.",
               "pyext");
  app.set_version_flag("--version", version_line());
  app.require_subcommand(0, 1);
  bool succeeded = true;
  InspectOptions options;

  std::vector<int> pids;
  CLI::App* command = app.add_subcommand("dump", "Print the stacks of running processes");
  command->add_option("PID", pids, "A process to read")->required()->type_name("");
  add_inspect_options(*command, options);
  command->callback([&] { succeeded = dump(pids, options); });

  std::string path;
  std::string sysroot;
  command = app.add_subcommand("core", "Print the stacks in a core file");
  command->add_option("FILE", path, "The core file")->required()->type_name("");
  add_inspect_options(*command, options);
  command->add_option("--sysroot", sysroot, "A copy of the files of the machine that dumped it")
      ->check(CLI::ExistingDirectory.description(""))
      ->type_name("DIR");
  command->callback([&] { core(path, sysroot, options); });

  bool print_only = false;
  bool remove = false;
  command = app.add_subcommand("setup", "Make gdb, lldb and cuda-gdb load the plugin at start");
  auto* print = command->add_flag("--print", print_only, "Print the lines and change nothing");
  command->add_flag("--remove", remove, "Take the lines out again")->excludes(print);
  command->callback([&] { succeeded = setup(print_only, remove); });

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    report_failure(fmt::format("{}. See `pyext {}--help`.", error.what(),
                               chosen.empty() ? "" : chosen[0]->get_name() + " "));
    return kBadUsage;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kBadUsage;
  }
  return succeeded ? 0 : kFailure;
}

}  // namespace
}  // namespace pyext

int main(int argc, char** argv) {
  try {
    return pyext::run(argc, argv);
  } catch (const std::exception& error) {
    pyext::report_failure(error.what());
    return pyext::kFailure;
  }
}
