#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/folders.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "base/version.h"
#include "commands/inspect.h"
#include "setup/setup.h"
#include "target/core_file.h"
#include "target/live_process.h"
#include "torch/probe.h"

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
  return {write_output, Style::for_output(::isatty(STDOUT_FILENO) != 0),
          ::isatty(STDERR_FILENO) != 0};
}

void add_inspect_options(CLI::App& command, InspectOptions& options) {
  command.add_flag("--locals", options.locals, "Show the variables of each Python frame");
  command.add_option("--length", options.length, "Cut each value after N characters")
      ->type_name("N")
      ->check(CLI::Range(1, 10'000'000).description(""));
  command.add_flag("--full", options.full, "Show every frame, with addresses");
  command.add_flag("--json", options.json, "Print the report as JSON");
  command
      .add_option("-x,--execute", options.commands,
                  "Run a debugger command instead, such as 'py-print x'")
      ->type_name("COMMAND")
      ->allow_extra_args(false);
  command.parse_complete_callback([&] {
    if (!options.commands.empty() && (options.locals || options.full || options.json)) {
      throw CLI::ValidationError("With -x, options go inside the command, as in -x 'py-bt --full'");
    }
  });
}

// The first Ctrl-C asks the work to stop, so that it leaves no half-written file. The second kills.
volatile std::sig_atomic_t interrupted = 0;

void catch_ctrl_c() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  ::sigaction(SIGINT, &action, nullptr);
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
  const std::string share = share_folder();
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

  torch::ProbeOptions probe;
  std::string abi;
  command = app.add_subcommand("layout", "Learn a build of torch that pyext does not know");
  command->add_option("PYTHON", probe.python, "The interpreter that has it")
      ->required()
      ->type_name("");
  command->add_option("--output", probe.output, "Write to this file instead of your own folder")
      ->type_name("FILE");
  command->add_option("--abi", abi, "For this std::string, whichever the build has")
      ->check(CLI::IsMember({"cxx11", "pre-cxx11"}))
      ->type_name("");
  command->callback([&] {
    if (!abi.empty()) probe.cxx11_abi = abi == "cxx11";
    write_output(printable(torch::learn_layout(probe)) + "\n");
  });

  app.add_subcommand("version")->group("")->callback([] { write_output(version_line() + "\n"); });
  app.add_subcommand("help")->group("")->callback([&] {
    write_output(app.get_formatter()->make_help(&app, "pyext", CLI::AppFormatMode::Normal));
  });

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
    pyext::catch_ctrl_c();
    const pyext::InterruptScope scope([] { return pyext::interrupted != 0; });
    const int status = pyext::run(argc, argv);
    if (pyext::interrupted) std::raise(SIGINT);
    return status;
  } catch (const pyext::Interrupted&) {
    std::raise(SIGINT);
    return pyext::kFailure;
  } catch (const std::exception& error) {
    pyext::report_failure(error.what());
    return pyext::kFailure;
  }
}
