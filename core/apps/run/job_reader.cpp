#include "apps/run/job_reader.h"

#include "inspect/diagnose/diagnose.h"
#include "inspect/diagnose/live_state.h"
#include "inspect/target/live_process.h"
#include "platform/linux/procfs.h"
#include "support/descriptors.h"
#include "support/text.h"

namespace pyext::run {

bool maps_python(int tid) {
  return contains(read_file(procfs::thread_file(tid, tid, "maps")).value_or(""), "python");
}

double started_at(int pid) {
  constexpr double kLateness = 1;  // of procfs::start_time
  return (static_cast<double>(procfs::start_time(pid)) / 1e9) - kLateness;
}

BinaryCache& JobReader::binaries() {
  if (descriptors_are_scarce()) binaries_ = {};
  return binaries_;
}

ProcessStacks JobReader::read_one(int pid, const std::optional<Crash>& crash) {
  BinaryCache& cache = binaries();
  LiveProcess process(pid, LiveProcess::Traced{crash});
  ProcessStacks stacks;
  process.while_stopped(
      [&] { stacks = diagnose::examine(process, cache, detail_, locals_length_); });
  tidy();
  return stacks;
}

JobReading JobReader::read(const Request& request) {
  const Clock::time_point deadline = Clock::now() + request.limit;
  for (const int pid : request.traced) interrupt_tracee(pid);
  const double stopped_at = diagnose::seconds_since_1970();
  const Detail detail = request.spares_memory ? Detail::kNames : detail_;
  JobReading reading;
  const auto add = [&](int pid, bool is_traced) {
    try {
      if (Clock::now() > deadline)
        throw Error("process {} was not read, as the job had stood still for too long.", pid);
      BinaryCache& cache = binaries();
      LiveProcess process(pid, is_traced ? std::optional(LiveProcess::Traced{}) : std::nullopt);
      if (!is_traced) process.never_pause();
      process.while_stopped([&] {
        reading.processes.push_back(diagnose::examine(process, cache, detail, locals_length_));
      });
      // pyext's own pause must not count as a wait for another rank.
      if (is_traced) reading.processes.back().time = stopped_at;
    } catch (const std::exception& error) {
      if (!procfs::has_exited(pid, pid))
        reading.unreadable.push_back({pid, host_name(), procfs::name(pid, pid), error.what()});
    }
  };
  // Those that run on come first.
  for (const int pid : request.others) add(pid, false);
  for (const int pid : request.traced) add(pid, true);
  tidy();
  return reading;
}

}  // namespace pyext::run
