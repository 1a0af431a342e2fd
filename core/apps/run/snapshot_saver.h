#pragma once

#include <map>
#include <span>

#include "apps/run/error_output.h"
#include "apps/run/job_reader.h"
#include "apps/save/recording.h"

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

  // The processes that the calling thread traces must still stand as the report shows them.
  void save(std::span<const ProcessStacks> processes,
            std::span<const UnreadableProcess> unreadable = {});
  // For a report of an earlier moment.
  void save_report(const JobReading& job);

 private:
  snapshot::SavedProcess copy(const ProcessStacks& stacks);
  snapshot::SavedProcess copy_if_possible(const ProcessStacks& stacks, bool is_in_time);
  bool may_save_another();
  void store(std::vector<snapshot::SavedProcess> processes,
             std::span<const UnreadableProcess> unreadable);

  save::SaveOptions options_;
  double hang_seconds_;
  JobReader& reader_;
  ErrorOutput& output_;
  std::map<int, snapshot::SavedProcess> early_;  // by pid
  size_t count_ = 0;
};

}  // namespace pyext::run
