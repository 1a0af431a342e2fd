#include <algorithm>
#include <cmath>

#include "apps/run/supervisor.h"
#include "frontends/cli/program.h"

namespace pyext::cli {
namespace {

// As any other flag, --cuda-core also takes a truth value.
std::optional<cuda::DumpSize> dump_size_named(const std::string& name) {
  if (name == "small") return cuda::DumpSize::kSmall;
  bool is_wanted = true;
  if (name != "full" && !CLI::detail::lexical_cast(name, is_wanted)) return std::nullopt;
  return is_wanted ? cuda::DumpSize::kWhole : cuda::DumpSize::kNone;
}

}  // namespace

void add_run_command(CLI::App& app, const std::vector<std::string>& after_dashes) {
  static run::Options options;
  static bool locals = false;
  static size_t length = kListedLength;
  static std::string debugger;
  static std::string dump_size;
  CLI::App* command =
      app.add_subcommand("run", "Run a command at full speed, and report a crash or a hang");
  command->add_option("COMMAND", options.command, "The command and its arguments, after --")
      ->type_name("");
  command->add_flag("--locals", locals, "Show the variables of each Python frame");
  command->add_option("--length", length, "Cut each value after N characters")
      ->type_name("N")
      ->check(CLI::Range(1, 10'000'000).description(""));
  command->add_flag("--full", options.report.full, "Show every frame, with addresses");
  add_fold_options(*command, options.report.folding);
  add_hang_option(*command, options.report.hang_seconds);
  command
      ->add_option("--report", options.report.path, "Also write the report to this file, as JSON")
      ->type_name("F.json");
  add_save_options(*command, options.report.save, true);
  command
      ->add_option_function<double>(
          "--timeout", [](double seconds) { options.timeout = seconds; },
          "Report the stacks after S seconds, and run on")
      ->type_name("S")
      ->check(CLI::Range(0.001, 1e9).description(""));
  command
      ->add_flag("--debug{any}", debugger,
                 "At a crash, start gdb there; or --debug=lldb, --debug=cuda-gdb")
      ->check(CLI::IsMember({"any", "gdb", "lldb", "cuda-gdb"}).description(""));
  command
      ->add_flag("--cuda-core{full}", dump_size,
                 "At a CUDA kernel's fault, dump the GPU and the process; prefer "
                 "--cuda-core=small, which leaves out their memory; =off ignores CUDA errors")
      ->take_last()
      ->check([](const std::string& text) {
        return dump_size_named(text) ? "" : "it takes small, full or off";
      });
  command->add_flag("--pass-signals", options.pass_signals,
                    "Pass SIGUSR1 and SIGUSR2 on to the command, as a scheduler may need");
  command->footer(
      "Example: pyext run --report crash.json -- python train.py\nWithout --pass-signals, SIGUSR1 "
      "makes it report now, and "
      "SIGUSR2 makes it let go.");
  command->callback([after_dashes] {
    std::ranges::copy(after_dashes, std::back_inserter(options.command));
    if (options.command.empty())
      throw CLI::ValidationError("Give the command after --, as in `pyext run -- python train.py`");
    if (std::isnan(options.timeout.value_or(0)))
      throw CLI::ValidationError("--timeout takes seconds");
    if (!dump_size.empty()) {
      run::GpuOptions& gpu = options.report.gpu;
      gpu.dump = dump_size_named(dump_size).value_or(cuda::DumpSize::kNone);
      gpu.is_turned_off = gpu.dump == cuda::DumpSize::kNone;
    }
    if (locals) options.report.locals_length = length;
    for (const DebuggerProgram& each : debugger == "any" ? find_debuggers() : usual_debuggers()) {
      if (!options.debugger && (debugger == each.name || debugger == "any"))
        options.debugger = each.kind;
    }
    if (!debugger.empty() && !options.debugger) options.debugger = DebuggerKind::kGdb;
    run::supervise(options);
  });
}

}  // namespace pyext::cli
