#include <algorithm>
#include <cstdio>
#include <limits>

#include "frontends/cli/program.h"
#include "frontends/compat/py_spy_dump.h"
#include "frontends/compat/real_py_spy.h"
#include "support/folders.h"
#include "support/text.h"

namespace pyext::cli {
namespace {

// Callers may read the version to learn what they can ask for.
constexpr std::string_view kPySpyVersion = "py-spy 0.4.4+pyext." PYEXT_VERSION;
// py-spy panics at a pid that is no number, and Rust exits so.
constexpr int kPySpyBadPid = 101;

constexpr std::string_view kPySpyHelp =
    R"(pyext's stand-in for py-spy, for the tools that run `py-spy dump`

Usage: py-spy <COMMAND>

Commands:
  dump    Print the stacks of a Python process or core. See `py-spy dump --help`
  record, top and all others go to the real py-spy, if PATH has one

Options:
  -h, --help     Print this help
  -V, --version  Print the release of py-spy that this follows, and pyext's own
      --folder   Print the folder to put on PATH

Example: export PATH="$(pyext py-spy --folder):$PATH"
)";

int py_spy_error(int status, std::string_view message) {
  fmt::print(stderr, "{}: {}\n", status == kFailure ? "Error" : "error", printable(message));
  return status;
}

// py-spy takes any start of a subcommand's name.
bool abbreviates(std::string_view word, std::string_view name) {
  return !word.empty() && name.starts_with(word);
}

// py-spy also takes -p=VALUE, of which CLI11 keeps the sign.
std::string without_equals_sign(const std::string& value) {
  return value.starts_with('=') ? value.substr(1) : value;
}

std::optional<int> parse_py_spy_pid(std::string text) {
  text = CLI::detail::to_lower(text);
  const auto pid = parse_unsigned(text, text.starts_with("0x") ? 16 : 10);
  if (!pid || *pid > std::numeric_limits<int>::max()) return std::nullopt;
  return static_cast<int>(*pid);
}

void add_py_spy_flags(CLI::App& app, compat::DumpOptions& options) {
  app.add_flag("-n,--native", options.request.native, "Add the C, C++ and other native frames");
  app.add_flag("--nonblocking", options.nonblocking, "Read the process while it runs");
  app.add_flag("-s,--subprocesses", options.subprocesses,
               "Add the Python processes below it, except with --json");
  app.add_flag("-j,--json", options.json, "Print the threads as JSON");
  app.add_flag("--full-filenames", options.full_paths, "Print each file's whole path");
  app.add_flag("--type-check")
      ->description("Changes nothing, as pyext always checks the types of objects");
}

int py_spy_dump(std::vector<std::string> arguments) {
  CLI::App app("Print the stacks of a Python process or core, as py-spy does", "py-spy dump");
  app.footer("Example: py-spy dump --native --pid 4182");
  compat::DumpOptions options;
  std::string pid;
  std::string core;
  app.add_option("-p,--pid", pid, "The process, in decimal or as 0x...")
      ->type_name("PID")
      ->transform(without_equals_sign);
  app.add_option("-c,--core", core, "A core file to read instead")
      ->type_name("FILE")
      ->transform(without_equals_sign);
  const CLI::Option* locals =
      app.add_flag("-l,--locals")
          ->description("Show each frame's variables; -ll shows more of each");
  add_py_spy_flags(app, options);
  try {
    std::ranges::reverse(arguments);  // CLI11 takes them from the end.
    app.parse(arguments);
    for (const CLI::Option* option : app.get_options()) {
      if (option != locals && option->count() > 1)
        throw CLI::ValidationError(option->get_name() + " is given more than once");
    }
    if (app.count("--pid") + app.count("--core") == 0) throw CLI::RequiredError("--pid");
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    // Monarch looks for this status and the name of an unknown flag, and then leaves the flag out.
    return py_spy_error(kBadUsage, fmt::format("{}. See `py-spy dump --help`.", error.what()));
  }
  options.request.verbosity = static_cast<int>(locals->count());

  const std::optional<int> number = parse_py_spy_pid(pid);
  if (!number && app.count("--pid") > 0)
    return py_spy_error(kPySpyBadPid, fmt::format("'{}' is not a process id.", pid));
  const compat::DumpOutput output{write_output, report_failure};
  if (number && app.count("--core") == 0)
    return compat::dump_live(*number, options, output) ? 0 : kFailure;
  compat::dump_core(core, options, output);
  return 0;
}

int py_spy_subcommand(const std::vector<std::string>& arguments) {
  if (arguments.empty()) {
    fmt::print(stderr, "{}", kPySpyHelp);
    return kBadUsage;
  }
  const std::string& first = arguments[0];
  const bool is_help = abbreviates(first, "help");
  if (abbreviates(first, "dump")) return py_spy_dump({arguments.begin() + 1, arguments.end()});
  if (is_help && arguments.size() > 1 && arguments[1] == "dump") return py_spy_dump({"--help"});
  if (first == "-h" || first == "--help" || (is_help && arguments.size() == 1)) {
    write_output(kPySpyHelp);
  } else if (first == "-V" || first == "--version") {
    write_line(kPySpyVersion);
  } else if (first == "--folder") {
    write_output(share_folder() + "/compat\n");
  } else {
    compat::hand_over_to_py_spy(arguments);
    return py_spy_error(kBadUsage,
                        fmt::format("pyext's py-spy has only `dump`, and PATH has no other py-spy "
                                    "to take '{}'. `pip install py-spy` adds one.",
                                    first));
  }
  return 0;
}

}  // namespace

int run_as_py_spy(const std::vector<std::string>& arguments) {
  try {
    return py_spy_subcommand(arguments);
  } catch (const Error& error) {
    return py_spy_error(kFailure, error.what());
  }
}

void list_py_spy_command(CLI::App& app) {
  CLI::App* command =
      app.add_subcommand("py-spy", "Take py-spy's command line, for tools that run `py-spy dump`");
  command->add_flag("--folder")
      ->description("Print the folder that holds pyext's `py-spy`, to put on PATH");
  command->footer("Example: pyext py-spy dump --native --pid 4182");
}

}  // namespace pyext::cli
