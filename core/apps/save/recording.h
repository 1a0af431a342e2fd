#pragma once

#include "inspect/snapshot/recorder.h"
#include "inspect/values/program.h"

namespace pyext::save {

struct SaveOptions {
  std::string path;  // of a file or a folder; empty if nothing is to be saved
  bool without_values = false;
  uint64_t data_bytes = uint64_t{1} << 20;  // for the values that lie behind the variables

  bool needs_memory() const { return !path.empty() && !without_values; }
};

// Takes the snapshot of one process:
//
//   Recording recording(target, binaries, options, length);
//   recording.copy();  // the only pause
//   ProcessStacks stacks = recording.read_stacks(detail, std::nullopt);
//   SavedProcess saved = recording.finish();
class Recording {
 public:
  // The snapshot will be able to show each variable at `length` characters.
  Recording(Target& target, BinaryCache& binaries, const SaveOptions& options, size_t length);

  // Pauses the target, and copies what the snapshot needs. Whatever `read_more` reads is kept too.
  void copy(const std::function<void(Program&)>& read_more = {});
  // The stacks at that pause. This also keeps the names and source lines of their frames.
  ProcessStacks read_stacks(Detail detail, std::optional<size_t> locals_length);
  // Adds the diagnosis to those, which may look at the target again.
  void diagnose(ProcessStacks& stacks);
  // It has no report yet: see attach_report().
  snapshot::SavedProcess finish();

 private:
  void run_pack_commands();

  Target& target_;
  snapshot::Recorder recorder_;
  Program program_;
  uint64_t data_bytes_ = 0;
  size_t length_;
  Detail detail_ = Detail::kNames;
  std::vector<std::string> notes_;  // on what could not be saved
  std::vector<std::string> stack_notes_;
};

// Gives a process that Recording::finish() has returned its report.
void attach_report(snapshot::SavedProcess& process, ProcessStacks stacks,
                   std::optional<size_t> locals_length);

// A process of which the snapshot has only the report. `why` follows "as".
snapshot::SavedProcess report_only(ProcessStacks stacks, std::optional<size_t> locals_length,
                                   std::string why);

}  // namespace pyext::save
