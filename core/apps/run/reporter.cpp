#include "apps/run/reporter.h"

#include <unistd.h>

#include <algorithm>

#include "apps/run/death_reader.h"
#include "apps/run/uncaught_exception.h"
#include "inspect/diagnose/diagnose.h"
#include "inspect/report/job_summary.h"
#include "inspect/report/stack_json.h"
#include "inspect/target/live_process.h"
#include "packs/cuda/gpu_dump.h"
#include "platform/linux/procfs.h"
#include "support/descriptors.h"
#include "support/log.h"
#include "support/new_file.h"
#include "support/text.h"

namespace pyext::run {
namespace {

constexpr auto kLongestCountsDelay = std::chrono::hours(1);

std::string how_it_ends(const ProcessStacks& stacks) {
  if (stacks.crash) return "dying of " + signal_name(stacks.crash->signal);
  const Death death = stacks.death.value_or(Death{});
  return death.status ? fmt::format("exiting with status {}", *death.status)
                      : "dying of " + signal_name(death.signal);
}

// Whether another's death may be all the explanation that this one needs.
bool may_be_consequence(const ProcessStacks& stacks) {
  if (!stacks.death || stacks.findings.empty()) return false;
  const Finding& first = stacks.findings[0];
  const bool is_plain =
      first.kind == "killed" || first.kind == "terminated" || first.kind == "exit";
  return is_plain && !first.facts.contains("lost_task");
}

}  // namespace

Reporter::Reporter(ReportOptions options, ErrorOutput& output, ReportFile* file)
    : options_(std::move(options)),
      output_(output),
      file_(file),
      style_(Style::for_output(::isatty(STDERR_FILENO) != 0)) {}

ProcessStacks Reporter::examine(int pid, const std::optional<Crash>& crash) {
  if (descriptors_are_scarce()) binaries_ = {};
  LiveProcess process(pid, LiveProcess::Traced{crash});
  ProcessStacks stacks;
  process.while_stopped(
      [&] { stacks = diagnose::examine(process, binaries_, detail(), options_.locals_length); });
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
  report(stacks, true);
  if (options_.cuda_core) save_beside_cuda_core(stacks, crash.signal);
}

bool Reporter::death(const Ending& ending) {
  // After a failure, a launcher may kill the rest of its job.
  if (ending.may_be_routine && first_.has_just_failed()) return false;
  if (descriptors_are_scarce()) binaries_ = {};
  auto [runs_python, stacks] = read_death(ending, binaries_, detail(), options_.locals_length);
  binaries_.drop_deleted();
  const bool exits_with_error = ending.death.status.value_or(0) != 0;
  if (auto exception = exceptions_.extract(ending.pid); exception && exits_with_error) {
    std::vector<Finding>& findings = exception.mapped().findings;
    if (stacks) findings.insert(findings.begin(), stacks->findings.begin(), stacks->findings.end());
    stacks = std::move(exception.mapped());
    stacks->death = ending.death;
  }
  if (stacks) {
    // The stack of the job's first process shows how far the job had come.
    report(std::move(*stacks), ending.parent == 0);
    return true;
  }
  if (runs_python && exits_with_error) first_.add_unreported();
  keep_output_open();
  return false;
}

bool Reporter::keep_exception(int tid, const siginfo_t& info) {
  if (!options_.locals_length || !may_announce_exception(info)) return false;
  try {
    auto stacks = read_uncaught_exception(tid, binaries_, *options_.locals_length);
    if (!stacks) return false;
    exceptions_[stacks->pid] = *stacks;
    return true;
  } catch (const std::exception& error) {
    log::debug("cannot read the exception of thread {}: {}", tid, error.what());
    return false;
  }
}

void Reporter::report(ProcessStacks stacks, bool never_brief) {
  const bool is_new = counter_.add(stacks);
  const std::optional<std::string> follows = first_.add(stacks);
  const bool is_brief = follows && !never_brief && may_be_consequence(stacks);
  if (follows && is_new) stacks.notes.insert(stacks.notes.begin(), *follows);
  if (is_new && is_brief) {
    output_.say(fmt::format("{} is {}. {} {}", process_label(stacks), how_it_ends(stacks),
                            stacks.findings[0].cause, follows.value_or("")));
  } else if (is_new) {
    output_.write(fmt::format("\npyext: process {} is {}.\n{}\n", stacks.pid, how_it_ends(stacks),
                              stacks_as_text(stacks, {style_, options_.full,
                                                      !stacks.threads.empty(), options_.folding})));
  } else if (!counts_due_) {
    counts_due_ = Clock::now() + counts_delay_;
    counts_delay_ = std::min<Clock::duration>(2 * counts_delay_, kLongestCountsDelay);
  }
  keep_output_open();
  if (!file_) return;
  file_->add_crash(stacks);
  save(is_new && !is_brief);
}

void Reporter::keep_output_open() {
  output_.keep_open(counts_due_ || first_.reminder());
}

void Reporter::snapshot(const std::vector<int>& pids, std::string_view why) {
  print_counts();
  const diagnose::KernelWaits waits = diagnose::read_kernel_waits(pids);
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
  diagnose::complete_job(processes, waits);
  JobSummary summary;
  for (const ProcessStacks& process : processes) summary.add(process);
  const TextOptions options{style_, options_.full, true, options_.folding};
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
  keep_output_open();
}

void Reporter::finish() {
  print_counts();
  if (const auto reminder = std::exchange(first_, {}).reminder()) output_.say(*reminder);
  keep_output_open();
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
