#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "apps/run/crash_counter.h"
#include "apps/run/endings.h"
#include "apps/run/error_output.h"
#include "apps/run/first_failure.h"
#include "apps/run/gpu_dumps.h"
#include "apps/run/job_reader.h"
#include "apps/run/rank_failures.h"
#include "apps/run/report_file.h"
#include "apps/run/signals.h"
#include "apps/run/snapshot_saver.h"
#include "inspect/report/stack_text.h"
#include "inspect/report/style.h"
#include "inspect/stack/outline.h"

namespace pyext::run {

struct ReportOptions {
  std::string path;  // of the JSON report; empty for none
  std::optional<size_t> locals_length;
  bool full = false;
  GpuOptions gpu;
  FoldChoices folding;
  save::SaveOptions save;
  double hang_seconds = diagnose::kDefaultHangSeconds;
};

// Reports on processes that the calling thread traces, to standard error and to the report file.
// A failure becomes a message, as the job must go on.
class Reporter {
 public:
  // `file` is null without --report.
  Reporter(ReportOptions options, ErrorOutput& output, ReportFile* file);

  void crash(int pid, const Crash& crash, const Tracees& tracees);
  // For a process whose threads stand at their exit. Returns false if there was nothing to report.
  bool death(const Ending& ending, const Tracees& tracees);
  // If this signal of a thread announces an uncaught exception, reads that for the process's death,
  // and returns true.
  bool keep_exception(int tid, const siginfo_t& info);
  JobReader& reader() { return reader_; }
  RankFailures& ranks() { return ranks_; }
  void start_afresh() { first_.start_afresh(); }
  void forget(int pid);
  void snapshot(const std::vector<int>& pids, std::string_view why);

  // When print_counts() is next to be called, if a crash has repeated.
  std::optional<Clock::time_point> counts_due() const { return counts_due_; }
  void print_counts();

  void finish();

 private:
  ProcessStacks examine_crash(int pid, const Crash& crash);
  TextOptions text_options() const { return {style_, options_.full, true, options_.folding}; }
  std::string summary_of(const JobReading& job) const;
  RankFailures::Report read_ranks(ProcessStacks& failed, RankFailures::Failure failure,
                                  const Tracees& tracees);
  bool report_plain_exit(ProcessStacks stacks, const Tracees& tracees);
  void report(ProcessStacks stacks, bool never_brief, RankFailures::Report ranks);
  void print_and_save(ProcessStacks stacks, bool never_brief, RankFailures::Report ranks);
  void report_departure(const ProcessStacks& failed, RankFailures::Report ranks);
  void report_job(const JobReading& job, std::string_view why);
  void keep_output_open();
  void save(bool announce);

  ReportOptions options_;
  ErrorOutput& output_;
  ReportFile* file_;
  Style style_;
  JobReader reader_;
  RankFailures ranks_{reader_};
  SnapshotSaver snapshots_{options_.save, options_.hang_seconds, reader_, output_};
  GpuDumps gpu_{options_.gpu, reader_, output_};
  CrashCounter counter_;
  FirstFailure first_;
  std::map<int, ProcessStacks> exceptions_;  // by pid
  std::optional<Clock::time_point> counts_due_;
  Clock::duration counts_delay_ = std::chrono::seconds(30);  // doubles with each use
  std::string save_failure_;                                 // empty if the last save worked
};

}  // namespace pyext::run
