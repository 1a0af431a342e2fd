#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "apps/setup/launch.h"
#include "control/guard.h"
#include "frontends/cli/program.h"
#include "packs/pack.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/subprocess.h"
#include "support/text.h"
#include "support/version.h"

namespace pyext::cli {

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

void write_line(std::string_view line) {
  write_output(printable(line) + "\n");
}

namespace {

// The first such signal asks the work to stop, so that it leaves no half-written file and no child.
// The second kills.
volatile std::sig_atomic_t interrupted = 0;

void catch_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { interrupted = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    ::sigaction(signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN) ::sigaction(signal, &action, nullptr);
  }
}

// `pyext after-input COMMAND ...` waits for one byte first. Meanwhile the parent can name this
// process to Yama as its tracer.
void wait_if_asked(int argc, char** argv) {
  if (argc < 3 || argv[1] != std::string_view("after-input")) return;
  if (std::getchar() == EOF) throw Error("the input ended too early.");
  argv[1] = argv[0];
  replace_process({argv + 1, argv + argc});
}

int run(int argc, char** argv) {
  wait_if_asked(argc, argv);
  if (argc > 1 && argv[1] == std::string_view("py-spy"))
    return run_as_py_spy({argv + 2, argv + argc});
  CLI::App app("Debug Python programs that run native code, on the release builds that you have.",
               "pyext");
  app.set_version_flag("--version", version_line());
  app.require_subcommand(0, 1);
  int status = 0;
  // The parser must not read the job's own words.
  char** const end = argv + argc;
  char** const dashes = argc > 1 && argv[1] == std::string_view("run")
                            ? std::find(argv, end, std::string_view("--"))
                            : end;
  add_run_command(app, {std::min(dashes + 1, end), end});
  add_watch_command(app);
  add_merge_command(app);
  add_inspect_commands(app, status);
  for (const DebuggerProgram& debugger : usual_debuggers()) {
    // All of its arguments are the debugger's, --help too.
    if (argc > 1 && argv[1] == debugger.name)
      replace_process(debugger_command(debugger.kind, {argv + 2, argv + argc}));
    app.add_subcommand(
           debugger.name,
           fmt::format("Start {} with the plugin, reading only the symbols that it needs",
                       debugger.name))
        ->footer(fmt::format("Example: pyext {0} -- python train.py\nOther arguments are {0}'s "
                             "own. With --quick it reads no debug info.",
                             debugger.name));
  }
  add_dap_command(app, status);
  list_py_spy_command(app);
  add_build_commands(app);
  add_setup_commands(app, status);
  app.add_subcommand("version")->group("")->callback([] { write_output(version_line() + "\n"); });
  app.add_subcommand("help")->group("")->callback([&] {
    write_output(app.get_formatter()->make_help(&app, "pyext", CLI::AppFormatMode::Normal));
  });

  int guarded = 0;
  app.add_subcommand("guard")
      ->group("")
      ->callback([&] { control::run_guard(guarded); })
      ->add_option("PID", guarded)
      ->required();
  app.add_subcommand("reference")->group("")->callback([&] {
    write_output(command_reference(app));
  });
  app.footer(
      "Examples:\n  pyext run -- python train.py    report a crash\n  pyext dump 4182              "
      "   see why it hangs\n  pyext gdb -- python train.py    then run, and py-native-bt");
  if (argc > 1 && argv[1] == std::string_view("complete")) {
    complete_words(app, {argv + 2, end});
    return 0;
  }

  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    const bool needs_dashes =
        app.got_subcommand("run") && dashes == end && dynamic_cast<const CLI::ExtrasError*>(&error);
    report_failure(fmt::format("{}{}. See `pyext {}--help`.", error.what(),
                               needs_dashes ? ". Put -- before the command" : "",
                               chosen.empty() ? "" : chosen[0]->get_name() + " "));
    return kBadUsage;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kBadUsage;
  }
  return status;
}

}  // namespace
}  // namespace pyext::cli

int main(int argc, char** argv) {
  using namespace pyext::cli;
  int status = kFailure;
  try {
    pyext::log::configure(pyext::environment("PYEXT_LOG"));
    pyext::install_packs();
    catch_signals();
    const pyext::InterruptScope scope([] { return interrupted != 0; });
    status = run(argc, argv);
  } catch (const std::exception& error) {
    if (!interrupted) report_failure(error.what());
  }
  if (interrupted) std::raise(interrupted);
  return status;
}
