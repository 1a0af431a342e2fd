#pragma once

#include <string>
#include <vector>

#include "apps/save/recording.h"
#include "inspect/diagnose/hangs/kernel_waits.h"
#include "inspect/diagnose/ranks/verdict.h"
#include "inspect/report/unreadable.h"
#include "inspect/stack/outline.h"
#include "packs/context.h"

namespace pyext {

struct InspectOptions {
  bool full = false;
  bool json = false;
  bool locals = false;
  bool as_job = false;        // only those with Python, and grouped
  bool with_helpers = false;  // for a job: also the other programs that Python has started
  bool dumps_gpu = false;     // of each live process
  double watch_seconds = 0;
  double hang_seconds = diagnose::kDefaultHangSeconds;
  size_t length = kListedLength;
  std::vector<std::string> commands;  // lines to run in place of printing the stacks
  std::string thread;                 // that they run on; empty for the usual one
  FoldChoices folding;
  save::SaveOptions save;

  bool saves() const { return !save.path.empty(); }
  Detail detail() const { return detail_for(full || json); }
  std::optional<size_t> locals_length() const {
    return locals ? std::optional(length) : std::nullopt;
  }
};

// Gets a sentence for standard error.
using Remark = std::function<void(std::string_view)>;

// Runs the -x commands on a program that stands still.
void run_command_lines(Program& program, const InspectOptions& options, const Output& output);
// What comes before their output if there are several processes.
void print_process_heading(int pid, const InspectOptions& options, const Output& output);
// In JSON, grouped as a job, or one after the other.
void print_stacks(std::vector<ProcessStacks> processes,
                  std::span<const UnreadableProcess> unreadable, const InspectOptions& options,
                  const Output& output);

// `pyext dump` and `pyext core`: one report on one or more targets.
class Inspector {
 public:
  Inspector(InspectOptions options, Output output, Remark remark)
      : options_(std::move(options)), output_(std::move(output)), remark_(std::move(remark)) {}

  void inspect(Target& target);
  // Reads what must be read of all live processes together, before any is inspected.
  void prepare(const std::vector<int>& pids);
  void inspect_live(int pid, bool pauses);
  // The JSON report will list it.
  void add_unreadable(UnreadableProcess process) { unreadable_.push_back(std::move(process)); }
  // Prints what had to wait for the last target.
  void finish();

  // How many targets were taken up. For a job, only those with Python count.
  size_t found() const { return found_; }
  // Whether a dump of a GPU was asked for, and is not in the report.
  bool lacks_gpu() const { return lacks_gpu_; }
  bool has_something_to_report() const { return found_ > 0 || (options_.as_job && options_.json); }

 private:
  // Whether the text waits for the last target.
  bool holds_text() const { return options_.json || options_.as_job || options_.dumps_gpu; }
  bool runs_python(Target& target);
  void take_up(Target& target, bool runs_commands);
  ProcessStacks record(Target& target, bool runs_commands);
  // Calls `pause`, which must call its argument while the target stands still.
  using RunCommands = std::function<void(Program&)>;
  void run_commands(Target& target, const std::function<void(const RunCommands&)>& pause);
  void save();

  InspectOptions options_;
  Output output_;
  Remark remark_;
  BinaryCache binaries_;
  diagnose::KernelWaits kernel_waits_;
  std::map<int, std::vector<Finding>> progress_;  // what the watch has found of each process
  std::vector<ProcessStacks> held_;
  std::map<int, snapshot::SavedProcess> recorded_;  // by pid
  std::vector<UnreadableProcess> unreadable_;
  std::vector<std::string> failed_commands_;  // why; these wait until the snapshot is saved
  bool printed_ = false;
  bool lacks_gpu_ = false;
  size_t found_ = 0;
};

}  // namespace pyext
