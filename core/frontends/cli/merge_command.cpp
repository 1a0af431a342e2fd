#include <unistd.h>

#include "frontends/cli/program.h"
#include "frontends/commands/merge.h"

namespace pyext::cli {
namespace {

void merge(MergeOptions options) {
  if (options.files.empty() && ::isatty(STDIN_FILENO))
    throw CLI::ValidationError("Give files, or pipe reports in");
  if (options.files.empty()) options.files = {"-"};
  merge_reports(options, {write_output, report_failure, standard_output().style});
}

}  // namespace

void add_merge_command(CLI::App& app) {
  static MergeOptions options;
  CLI::App* command =
      app.add_subcommand("merge", "Group the stacks of many ranks, from JSON reports or snapshots");
  command
      ->add_option("FILE", options.files,
                   "Reports, snapshots or a log, packed or not; by default the standard input")
      ->type_name("");
  command->add_flag("--full", options.full, "Show every frame, with addresses");
  add_fold_options(*command, options.folding);
  command->add_flag("--json", options.json, "Print one report with all processes");
  add_hang_option(*command, options.hang_seconds);
  command->footer("Example: srun pyext dump --all --json | pyext merge");
  command->callback([] { merge(options); });
}

}  // namespace pyext::cli
