#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "apps/run/crash_counter.h"
#include "apps/run/endings.h"
#include "apps/run/error_output.h"
#include "apps/run/first_failure.h"
#include "apps/run/report_file.h"
#include "apps/run/signals.h"
#include "inspect/report/style.h"
#include "inspect/stack/outline.h"
#include "inspect/symbols/binary.h"

namespace pyext::run {

struct ReportOptions {
  std::string path;  // of the JSON report; empty for none
  std::optional<size_t> locals_length;
  bool full = false;
  bool cuda_core = false;
  FoldChoices folding;
};

// Reports on processes that the calling thread traces, to standard error and to the report file.
// A failure becomes a message, as the job must go on.
class Reporter {
 public:
  // `file` is null without --report.
  Reporter(ReportOptions options, ErrorOutput& output, ReportFile* file);

  void crash(int pid, const Crash& crash);
  // For a process whose threads stand at their exit. Returns false if there was nothing to report.
  bool death(const Ending& ending);
  // If this signal of a thread announces an uncaught exception, reads that for the process's death,
  // and returns true.
  bool keep_exception(int tid, const siginfo_t& info);
  void start_afresh() { first_.start_afresh(); }
  void forget(int pid) { exceptions_.erase(pid); }
  void snapshot(const std::vector<int>& pids, std::string_view why);

  // When print_counts() is next to be called, if a crash has repeated.
  std::optional<Clock::time_point> counts_due() const { return counts_due_; }
  void print_counts();

  void finish();

 private:
  Detail detail() const { return detail_for(options_.full || file_); }
  ProcessStacks examine(int pid, const std::optional<Crash>& crash);
  ProcessStacks examine_crash(int pid, const Crash& crash);
  void report(ProcessStacks stacks, bool never_brief);
  void keep_output_open();
  void save(bool announce);
  void save_beside_cuda_core(const ProcessStacks& stacks, int signal);

  ReportOptions options_;
  ErrorOutput& output_;
  ReportFile* file_;
  Style style_;
  BinaryCache binaries_;
  CrashCounter counter_;
  FirstFailure first_;
  std::map<int, ProcessStacks> exceptions_;  // by pid
  std::optional<Clock::time_point> counts_due_;
  Clock::duration counts_delay_ = std::chrono::seconds(30);  // doubles with each use
  std::string save_failure_;                                 // empty if the last save worked
};

}  // namespace pyext::run
