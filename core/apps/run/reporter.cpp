#include "apps/run/reporter.h"

#include <unistd.h>

#include <algorithm>

#include "inspect/diagnose/diagnose.h"
#include "inspect/report/job_summary.h"
#include "inspect/report/stack_json.h"
#include "inspect/target/live_process.h"
#include "inspect/values/program.h"
#include "packs/cuda/gpu_dump.h"
#include "platform/linux/procfs.h"
#include "support/descriptors.h"
#include "support/log.h"
#include "support/new_file.h"
#include "support/text.h"

namespace pyext::run {
namespace {

constexpr auto kLongestCountsDelay = std::chrono::hours(1);

}  // namespace

Reporter::Reporter(ReportOptions options, ErrorOutput& output, ReportFile* file)
    : options_(std::move(options)),
      output_(output),
      file_(file),
      style_(Style::for_output(::isatty(STDERR_FILENO) != 0)) {}

ProcessStacks Reporter::examine(int pid, const std::optional<Crash>& crash,
                                const std::optional<Death>& death) {
  if (descriptors_are_scarce()) binaries_ = {};
  LiveProcess process(pid, LiveProcess::Traced{crash});
  ProcessStacks stacks;
  const Detail detail = detail_for(options_.full || file_);
  process.while_stopped([&] {
    Program program(process, binaries_);
    Stop& stop = program.stop();
    stacks = stop.read_stacks({std::nullopt, detail}, options_.locals_length);
    stacks.death = death;
    diagnose::complete(stop, stacks);
  });
  binaries_.drop_deleted();
  return stacks;
}

// A crash is reported even if the process cannot be read, as when its parent kills it meanwhile.
ProcessStacks Reporter::examine_crash(int pid, const Crash& crash) {
  try {
    return examine(pid, crash);
  } catch (const std::exception& error) {
    return {.pid = pid,
            .host = host_name(),
            .crash = crash,
            .notes = {fmt::format("Its stacks could not be read: {}", error.what())}};
  }
}

void Reporter::crash(int pid, const Crash& crash) {
  const ProcessStacks stacks = examine_crash(pid, crash);
  const bool is_new = counter_.add(stacks);
  if (is_new) {
    output_.write(
        fmt::format("\npyext: process {} is dying of {}.\n{}\n", pid,
                    signal_name(stacks.crash.value_or(crash).signal),
                    stacks_as_text(stacks, {style_, options_.full, !stacks.threads.empty()})));
  } else if (!counts_due_) {
    counts_due_ = Clock::now() + counts_delay_;
    counts_delay_ = std::min<Clock::duration>(2 * counts_delay_, kLongestCountsDelay);
    output_.keep_open(true);
  }
  if (options_.cuda_core) save_beside_cuda_core(stacks, crash.signal);
  if (!file_) return;
  file_->add_crash(stacks);
  save(is_new);
}

void Reporter::death(int pid, const Death& death) {
  ProcessStacks stacks;
  try {
    stacks = examine(pid, std::nullopt, death);
  } catch (const std::exception& error) {
    log::debug("cannot read process {} as it ends: {}", pid, error.what());
  }
  if (stacks.findings.empty()) return;
  output_.write(fmt::format("\npyext: process {} is {}.\n{}\n", pid,
                            death.status ? fmt::format("exiting with status {}", *death.status)
                                         : "dying of " + signal_name(death.signal),
                            stacks_as_text(stacks, {style_, options_.full, true})));
  if (!file_) return;
  file_->add_crash(stacks);
  save(true);
}

void Reporter::snapshot(const std::vector<int>& pids, std::string_view why) {
  print_counts();
  std::vector<ProcessStacks> processes;
  std::vector<UnreadableProcess> unreadable;
  for (const int pid : pids) {
    try {
      processes.push_back(examine(pid, std::nullopt));
    } catch (const std::exception& error) {
      if (procfs::has_exited(pid, pid)) continue;
      output_.say(error.what());
      unreadable.push_back({pid, host_name(), procfs::name(pid, pid), error.what()});
    }
  }
  diagnose::complete_job(processes);
  JobSummary summary;
  for (const ProcessStacks& process : processes) summary.add(process);
  const TextOptions options{style_, options_.full, true};
  output_.write(fmt::format(
      "\npyext: {}\n{}\n", why,
      processes.size() == 1 ? stacks_as_text(processes[0], options) : summary.text(options)));
  if (!file_) return;
  file_->set_snapshot(processes, unreadable);
  save(true);
}

void Reporter::print_counts() {
  if (!std::exchange(counts_due_, std::nullopt)) return;
  for (const std::string& line : counter_.take_counts()) output_.say(line);
  output_.keep_open(false);
}

void Reporter::finish() {
  print_counts();
  if (!file_) return;
  if (!save_failure_.empty()) save(false);
  file_->finish();
}

void Reporter::save(bool announce) {
  try {
    file_->save();
    if (!std::exchange(save_failure_, "").empty() || announce)
      output_.say(fmt::format("the report is in {}.", options_.path));
  } catch (const Error& error) {
    if (std::exchange(save_failure_, error.what()) != error.what()) output_.say(error.what());
  }
}

void Reporter::save_beside_cuda_core(const ProcessStacks& stacks, int signal) {
  const auto core = cuda::find_cuda_core(stacks.pid, signal);
  if (!core) return;
  try {
    const std::string path = core->path + ".json";
    NewFile file(path, true);
    file.write(stacks_as_json({&stacks, 1}));
    file.commit();
    output_.say(fmt::format("the report is in {}.", path));
  } catch (const Error& error) {
    output_.say(error.what());
  }
  output_.say("the GPU was dumped. To see it with these stacks, run: " + core->command);
}

}  // namespace pyext::run
