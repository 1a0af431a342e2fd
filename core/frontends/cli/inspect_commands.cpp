#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <random>

#include "apps/run/launcher.h"
#include "apps/save/destination.h"
#include "frontends/cli/program.h"
#include "frontends/commands/dump.h"
#include "frontends/commands/show_snapshot.h"
#include "inspect/report/pieces.h"
#include "inspect/report/stack_json.h"
#include "inspect/report/stack_text.h"
#include "inspect/target/core_file.h"
#include "packs/cuda/dump_findings.h"
#include "packs/cuda/gpu_dump.h"

namespace pyext::cli {
namespace {

void add_inspect_options(CLI::App& command, InspectOptions& options) {
  command.add_flag("--locals", options.locals, "Show the variables of each Python frame");
  command.add_option("--length", options.length, "Cut each value after N characters")
      ->type_name("N")
      ->check(CLI::Range(1, 10'000'000).description(""));
  command.add_flag("--full", options.full, "Show every frame, with addresses");
  add_fold_options(command, options.folding);
  command.add_flag("--json", options.json, "Print the report as JSON");
  command
      .add_option("-x,--execute", options.commands,
                  "Run a debugger command instead, such as 'py-print x'")
      ->type_name("COMMAND")
      ->allow_extra_args(false);
  command.add_option("--thread", options.thread, "Run the -x commands on this thread")
      ->type_name("TID|NAME")
      ->needs("--execute");
  add_save_options(command, options.save, false);
  command.parse_complete_callback([&] {
    const bool folds = !options.folding.fold.empty() || !options.folding.keep.empty();
    if (!options.commands.empty() && (options.locals || options.full || options.json || folds)) {
      throw CLI::ValidationError("With -x, options go inside the command, as in -x 'py-bt --full'");
    }
  });
}

void write_in_pieces(std::string_view report) {
  for (const std::string& line : cut_into_pieces(report, std::random_device()()))
    write_output(line);
}

Output output_for(const run::Task& task, const InspectOptions& options, bool all) {
  Output output = standard_output();
  const bool others_write = all ? !task.one_host : task.count > 1;
  if (options.as_job && options.json && others_write) output.write = write_in_pieces;
  return output;
}

bool dump(const DumpRequest& request, InspectOptions options) {
  if (request.pids.empty() && !request.all) throw CLI::RequiredError("PID");
  if (std::isnan(options.watch_seconds)) throw CLI::ValidationError("--watch takes seconds");
  // The thread that works during a pause would get a heap that grows by a page at a time.
  ::mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): there is no other thread yet
  const run::Task task = run::own_task();
  if (request.all && !task.first_on_host) return true;
  options.as_job = request.children || request.all;
  options.with_helpers = request.children;
  if (options.saves()) save::check_destination(options.save.path);
  Inspector inspector(options, output_for(task, options, request.all), report_failure);
  return dump_processes(request, inspector, report_failure) && !inspector.lacks_gpu();
}

void show_gpu_dump(const std::string& path, int pid, const InspectOptions& options) {
  if (pid != 0 || options.saves() || options.locals || !options.commands.empty()) {
    throw Error(
        "{} is the dump of a GPU, for which there is no --pid, --save, --locals or -x. For its "
        "variables, run: {}",
        path, cuda::command_to_open(path));
  }
  const ProcessStacks stacks = cuda::report_on_dump(path);
  const Output output = standard_output();
  output.write(options.json ? stacks_as_json({&stacks, 1})
                            : stacks_as_text(stacks, {output.style, options.full}));
}

void core(const std::string& path, const FileSearch& search, int pid,
          const InspectOptions& options) {
  for (const std::string& folder : search.folders) {
    if (::access(folder.c_str(), R_OK | X_OK) != 0)
      throw Error("cannot search {}: {}", folder, errno_text(errno));
  }
  if (const auto id = file_id(path); id && id == file_id(options.save.path))
    throw Error("--save would replace {} with a part of itself. Give another name.", path);
  if (options.saves()) save::check_destination(options.save.path);
  if (cuda::is_gpu_dump(path)) {
    show_gpu_dump(path, pid, options);
    return;
  }
  if (auto snapshot = snapshot::read_snapshot(path)) {
    show_snapshot(std::move(*snapshot), pid, options, standard_output(), report_failure);
    return;
  }
  CoreFile file(path, search);
  if (pid != 0 && pid != file.info().pid)
    throw Error("{} is the core of process {}, and not of {}.", path, file.info().pid, pid);
  Inspector inspector(options, standard_output(), report_failure);
  inspector.inspect(file);
  inspector.finish();
}

}  // namespace

void add_fold_options(CLI::App& command, FoldChoices& choices) {
  command
      .add_option("--fold", choices.fold,
                  "Fold the frames whose function, file or library has this")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  command.add_option("--keep", choices.keep, "Never fold such frames, and show their variables")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
}

void add_hang_option(CLI::App& command, double& seconds) {
  command
      .add_option("--hang-after", seconds,
                  "Call a wait for another rank a hang once it has lasted this long")
      ->type_name("SECONDS")
      ->check([](const std::string& text) {
        double value = 0;
        return CLI::detail::lexical_cast(text, value) && value >= 0 ? ""
                                                                    : "it takes 0 or more seconds";
      });
}

void add_inspect_commands(CLI::App& app, int& status) {
  static InspectOptions options;
  static DumpRequest request;
  CLI::App* command = app.add_subcommand("dump", "Print the stacks of running processes");
  auto* named = command->add_option("PID", request.pids, "A process to read")->type_name("");
  command
      ->add_flag("--children", request.children,
                 "Add the processes below them, group those alike, and follow waits between them")
      ->needs(named);
  command
      ->add_flag("--all", request.all,
                 "Take all of your Python processes on this host, and group those alike")
      ->excludes(named);
  add_inspect_options(*command, options);
  static bool no_pause = false;
  command->add_flag("--no-pause", no_pause,
                    "Do not stop it; a busy thread then has only Python frames");
  command
      ->add_option("--watch", options.watch_seconds,
                   "First watch it for S seconds, with no pause, and say whether it is stuck")
      ->type_name("S")
      ->check(CLI::Range(0.05, 1e6).description(""))
      ->excludes("--all", "--execute");
  command
      ->add_flag(
          "--cuda-core", options.dumps_gpu,
          "Also dump the GPU, and show the running kernel; the driver then aborts the process")
      ->excludes("--all", "--execute");
  add_hang_option(*command, options.hang_seconds);
  command->footer("Example: pyext dump 4182 -x 'print-tensor loss'");
  command->callback([&] {
    request.pauses = !no_pause;
    status = dump(request, options) ? 0 : kFailure;
  });

  static std::string path;
  static FileSearch search;
  static int pid = 0;
  command =
      app.add_subcommand("core", "Print the stacks in a core file, a snapshot or a GPU's dump");
  command->add_option("FILE", path, "The core file, snapshot or dump")->required()->type_name("");
  add_inspect_options(*command, options);
  command->add_option("--pid", pid, "Of a snapshot with several processes, show only this one")
      ->type_name("PID")
      ->check(CLI::PositiveNumber.description(""));
  command
      ->add_option("--sysroot", search.sysroot, "A copy of the files of the machine that dumped it")
      ->check(CLI::ExistingDirectory.description(""))
      ->type_name("DIR");
  command
      ->add_option("--search", search.folders,
                   "Look below this folder for libraries and sources that have moved")
      ->check(CLI::ExistingDirectory.description(""))
      ->type_name("DIR")
      ->allow_extra_args(false);
  command->footer("Example: pyext core core.4182.zst --locals");
  command->callback([] { core(path, search, pid, options); });
}

}  // namespace pyext::cli
