#pragma once

#include <future>
#include <map>

#include "apps/run/error_output.h"
#include "apps/run/job_reader.h"
#include "apps/save/destination.h"

namespace pyext::run {

// `pyext run --save`: a snapshot for each report. A failure becomes a message, as the job must go
// on.
class SnapshotSaver {
 public:
  SnapshotSaver(save::SaveOptions options, double hang_seconds, JobReader& reader,
                ErrorOutput& output)
      : options_(std::move(options)),
        hang_seconds_(hang_seconds),
        reader_(reader),
        output_(output) {}

  // For a process whose report comes at its exit, but shows this moment.
  void copy_early(const ProcessStacks& stacks);
  void forget(int pid) { early_.erase(pid); }

  // Copies the processes that the calling thread traces. Another thread writes the file, so that a
  // slow disk does not hold the job.
  void save(const JobReading& job, Moment moment);
  // Waits until all files are written.
  void finish();

 private:
  snapshot::SavedProcess copy(const ProcessStacks& stacks);
  // `why_not` says why its memory must not be copied now; it is empty if it may.
  snapshot::SavedProcess copy_if_possible(const ProcessStacks& stacks, std::string_view why_not);
  bool may_save_another();
  void write(snapshot::Snapshot snapshot);

  save::SaveOptions options_;
  double hang_seconds_;
  JobReader& reader_;
  ErrorOutput& output_;
  std::map<int, snapshot::SavedProcess> early_;  // by pid
  size_t count_ = 0;
  std::future<void> writing_;  // the last file; its thread first waits for the one before
};

}  // namespace pyext::run
