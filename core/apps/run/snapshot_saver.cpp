#include "apps/run/snapshot_saver.h"

#include "inspect/target/live_process.h"
#include "platform/linux/tracee.h"
#include "support/log.h"

namespace pyext::run {
namespace {

// So that a job that fails in ever new ways does not fill the disk.
constexpr size_t kMostSnapshots = 100;
constexpr auto kLongestCopy = std::chrono::seconds(10);
// Within this time, the line about the file comes before whatever the job prints next.
constexpr auto kWaitForFile = std::chrono::milliseconds(200);

bool shows_exception(const ProcessStacks& stacks) {
  return stacks.death &&
         std::ranges::count(stacks.findings, "python_exception", &Finding::kind) > 0;
}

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
                                                       std::string_view why_not) {
  const auto only_report = [&](std::string_view why) {
    return save::report_only(stacks, reader_.locals_length(), std::string(why));
  };
  if (!options_.needs_memory()) return only_report("");  // save::store() says why.
  auto early = early_.extract(shows_exception(stacks) ? stacks.pid : 0);
  if (stacks.death && stacks.death->out_of_memory)
    return only_report("the process ran out of memory");
  if (!early && !why_not.empty()) return only_report(why_not);
  if (!early && (stacks.threads.empty() || shows_exception(stacks) || !is_own_tracee(stacks.pid)))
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

void SnapshotSaver::save(const JobReading& job, Moment moment) {
  if (job.processes.empty() || !may_save_another()) return;
  const Clock::time_point deadline = Clock::now() + kLongestCopy;
  snapshot::Snapshot snapshot{{}, job.unreadable, job.processes.size() > 1, hang_seconds_};
  for (const ProcessStacks& each : job.processes) {
    std::string_view why_not = moment == Moment::kEarlier ? "the process had run on" : "";
    if (Clock::now() > deadline && !each.crash && !each.death)
      why_not = "the job had stood still for too long";
    snapshot.processes.push_back(copy_if_possible(each, why_not));
  }
  reader_.tidy();
  writing_ = std::async(std::launch::async, [this, before = std::move(writing_),
                                             saved = std::move(snapshot)]() mutable {
    before = {};  // which waits for its thread
    write(std::move(saved));
  });
  writing_.wait_for(kWaitForFile);
}

void SnapshotSaver::finish() {
  writing_ = {};
}

void SnapshotSaver::write(snapshot::Snapshot snapshot) {
  try {
    save::prepare_folder(options_.path);  // The job may have removed it.
    output_.say(save::store(std::move(snapshot), options_));
  } catch (const std::exception& error) {
    output_.say(fmt::format("the snapshot was not saved: {}", error.what()));
  }
}

}  // namespace pyext::run
