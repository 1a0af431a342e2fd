#include <unistd.h>

#include <fstream>
#include <iostream>

#include "base/interrupt.h"
#include "base/text.h"
#include "cli/program.h"
#include "report/job_summary.h"
#include "report/report_reader.h"

namespace pyext::cli {
namespace {

constexpr size_t kMostProcesses = 100'000;

struct MergeOptions {
  std::vector<std::string> files;
  bool json = false;
  bool full = false;
};

class Merger {
 public:
  explicit Merger(const MergeOptions& options)
      : options_(options),
        reader_([this](ProcessStacks process,
                       const std::string& json) { add(std::move(process), json); },
                [this](std::string_view why) { skip(why); }, options.json) {}

  void read(const std::string& path) {
    origin_ = path == "-" ? "the input" : path;
    std::ifstream file;
    if (path != "-") file.open(path);
    heard_ = path != "-" && !file;
    if (heard_) report_failure(fmt::format("skipped {}: {}", path, errno_text(errno)));
    for (std::string line; std::getline(path == "-" ? std::cin : file, line); check_interrupt_now())
      reader_.add_line(line);
    reader_.finish();
    if (!heard_ && options_.files.size() > 1)
      report_failure(fmt::format("skipped {}, as it has no report of a process.", origin_));
  }

  void finish() {
    if (seen_.empty())
      throw Error(
          "there is no process in these reports. Make them with `pyext dump --all --json`.");
    if (left_out_ > 0)
      report_failure(
          fmt::format("{} more processes were left out, beyond the first {}. Merge them apart.",
                      with_commas(left_out_), with_commas(kMostProcesses)));
    write_output(options_.json ? "]}\n"
                               : summary_.text({standard_output().style, options_.full, true}));
  }

 private:
  void add(ProcessStacks process, const std::string& json) {
    heard_ = true;
    // Every task on a host may have dumped all of its processes.
    const size_t identity = std::hash<std::string>()(fmt::format(
        "{} {} {}", process.host.value_or(origin_), process.pid, process.role.rank.value_or(-1)));
    if (seen_.contains(identity)) return;
    if (seen_.size() == kMostProcesses) {
      ++left_out_;
      return;
    }
    seen_.insert(identity);
    if (options_.json)
      write_output((seen_.size() == 1 ? R"({"format":1,"processes":[)" : ",") + json);
    if (!options_.json) summary_.add(std::move(process));
  }

  void skip(std::string_view why) {
    heard_ = true;
    report_failure(fmt::format("skipped a report in {}, as {}.", origin_, why));
  }

  const MergeOptions& options_;
  ReportReader reader_;
  JobSummary summary_;
  std::string origin_;
  std::set<size_t> seen_;
  size_t left_out_ = 0;
  bool heard_ = false;  // of the file that is being read
};

void merge(MergeOptions options) {
  if (options.files.empty() && ::isatty(STDIN_FILENO))
    throw CLI::ValidationError("Give files, or pipe reports in");
  if (options.files.empty()) options.files = {"-"};
  std::ios::sync_with_stdio(false);
  Merger merger(options);
  for (const std::string& path : options.files) merger.read(path);
  merger.finish();
}

}  // namespace

void add_merge_command(CLI::App& app) {
  static MergeOptions options;
  CLI::App* command =
      app.add_subcommand("merge", "Group the stacks of many ranks, from JSON reports");
  command->add_option("FILE", options.files, "A report; by default the standard input")
      ->type_name("");
  command->add_flag("--full", options.full, "Show every frame, with addresses");
  command->add_flag("--json", options.json, "Print one report with all processes");
  command->footer("Example: srun pyext dump --all --json | pyext merge");
  command->callback([] { merge(options); });
}

}  // namespace pyext::cli
