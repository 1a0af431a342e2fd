#include "apps/run/snapshot_saver.h"

#include "apps/save/destination.h"
#include "inspect/target/live_process.h"
#include "platform/linux/tracee.h"
#include "support/log.h"

namespace pyext::run {
namespace {

// So that a job that fails in ever new ways does not fill the disk.
constexpr size_t kMostSnapshots = 100;
constexpr auto kLongestCopy = std::chrono::seconds(10);

}  // namespace

snapshot::SavedProcess SnapshotSaver::copy(const ProcessStacks& stacks) {
  BinaryCache& binaries = reader_.binaries();
  LiveProcess process(stacks.pid, LiveProcess::Traced{stacks.crash});
  save::Recording recording(process, binaries, options_, reader_.locals_length().value_or(0));
  recording.copy();
  recording.read_stacks(reader_.detail(), std::nullopt);
  return recording.finish();
}

void SnapshotSaver::copy_early(const ProcessStacks& stacks) {
  if (!options_.needs_memory() || count_ >= kMostSnapshots) return;
  try {
    early_.insert_or_assign(stacks.pid, copy(stacks));
  } catch (const std::exception& error) {
    log::debug("cannot copy process {} at its exception: {}", stacks.pid, error.what());
  }
}

snapshot::SavedProcess SnapshotSaver::copy_if_possible(const ProcessStacks& stacks,
                                                       bool is_in_time) {
  const auto only_report = [&](std::string why) {
    return save::report_only(stacks, reader_.locals_length(), std::move(why));
  };
  if (!options_.needs_memory()) return only_report("");  // store() says why.
  auto early = early_.extract(stacks.pid);
  if (stacks.death && stacks.death->out_of_memory)
    return only_report("the process ran out of memory");
  if (!early && !is_in_time) return only_report("the job had stood still for too long");
  if (!early && (stacks.threads.empty() || !is_own_tracee(stacks.pid)))
    return only_report("this pyext did not hold the process");
  try {
    snapshot::SavedProcess saved = early ? std::move(early.mapped()) : copy(stacks);
    save::attach_report(saved, stacks, reader_.locals_length());
    return saved;
  } catch (const std::exception& error) {
    return only_report(fmt::format("its memory could not be read ({})", error.what()));
  }
}

bool SnapshotSaver::may_save_another() {
  if (options_.path.empty()) return false;
  if (count_++ == kMostSnapshots)
    output_.say(fmt::format("saves no more snapshots after the first {}.", kMostSnapshots));
  return count_ <= kMostSnapshots;
}

void SnapshotSaver::save(std::span<const ProcessStacks> processes,
                         std::span<const UnreadableProcess> unreadable) {
  if (processes.empty() || !may_save_another()) return;
  const Clock::time_point deadline = Clock::now() + kLongestCopy;
  std::vector<snapshot::SavedProcess> saved;
  for (const ProcessStacks& each : processes)
    saved.push_back(copy_if_possible(each, each.crash || each.death || Clock::now() < deadline));
  reader_.tidy();
  store(std::move(saved), unreadable);
}

void SnapshotSaver::save_report(const JobReading& job) {
  if (job.processes.empty() || !may_save_another()) return;
  std::vector<snapshot::SavedProcess> saved;
  saved.reserve(job.processes.size());
  for (const ProcessStacks& each : job.processes)
    saved.push_back(save::report_only(each, reader_.locals_length(), "the process had run on"));
  store(std::move(saved), job.unreadable);
}

void SnapshotSaver::store(std::vector<snapshot::SavedProcess> processes,
                          std::span<const UnreadableProcess> unreadable) {
  const bool is_job = processes.size() > 1;
  try {
    save::prepare_folder(options_.path);  // The job may have removed it.
    output_.say(save::store(
        {std::move(processes), {unreadable.begin(), unreadable.end()}, is_job, hang_seconds_},
        options_));
  } catch (const std::exception& error) {
    output_.say(fmt::format("the snapshot was not saved: {}", error.what()));
  }
}

}  // namespace pyext::run
