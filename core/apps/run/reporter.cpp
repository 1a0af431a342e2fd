#include "apps/run/reporter.h"

#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "apps/run/death_reader.h"
#include "apps/run/uncaught_exception.h"
#include "inspect/diagnose/diagnose.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/report/job_summary.h"
#include "inspect/target/live_process.h"
#include "packs/cuda/errors.h"
#include "platform/linux/procfs.h"
#include "support/log.h"
#include "support/text.h"

namespace pyext::run {
namespace {

constexpr auto kLongestCountsDelay = std::chrono::hours(1);
constexpr auto kLongestSnapshot = std::chrono::minutes(1);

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

// Once Python has shut down, an exception looks like sys.exit(1). --locals does not see those of
// the workers of multiprocessing.
bool may_have_lost_exception(const ProcessStacks& stacks) {
  return stacks.findings.empty() && stacks.death.value_or(Death{}).status == 1 &&
         !stacks.threads.empty() && diagnose::innermost_python(stacks.threads[0]) == nullptr &&
         std::ranges::count(stacks.command, "--multiprocessing-fork") == 0;
}

}  // namespace

Reporter::Reporter(ReportOptions options, ErrorOutput& output, ReportFile* file)
    : options_(std::move(options)),
      output_(output),
      file_(file),
      style_(Style::for_output(::isatty(STDERR_FILENO) != 0)),
      reader_(detail_for(options_.full || file_), options_.locals_length) {}

// A crash is reported even if the process cannot be read, as when its parent kills it meanwhile.
ProcessStacks Reporter::examine_crash(int pid, const Crash& crash) {
  try {
    return reader_.read_one(pid, crash);
  } catch (const std::exception& error) {
    return {.pid = pid,
            .host = host_name(),
            .crash = crash,
            .notes = {fmt::format("Its stacks could not be read: {}", error.what())}};
  }
}

RankFailures::Report Reporter::read_ranks(ProcessStacks& failed, RankFailures::Failure failure,
                                          const Tracees& tracees) {
  try {
    return ranks_.on_failure(failed, failure, tracees);
  } catch (const std::exception& error) {
    return {.remark = fmt::format("the other ranks could not be read: {}", error.what())};
  }
}

void Reporter::crash(int pid, const Crash& crash, const Tracees& tracees) {
  ProcessStacks stacks = examine_crash(pid, crash);
  // After a kernel's fault, the destructors that run as Python shuts down fail too.
  if (const auto earlier = exceptions_.find(pid);
      earlier != exceptions_.end() && earlier->second.findings[0].kind == cuda::kErrorKind) {
    std::erase_if(stacks.findings,
                  [](const Finding& each) { return each.kind == cuda::kErrorKind; });
    for (Finding finding : earlier->second.findings | std::views::reverse) {
      if (finding.kind != cuda::kErrorKind) finding.evidence.clear();  // on frames that are gone
      stacks.findings.insert(stacks.findings.begin(), std::move(finding));
    }
  }
  first_.notice_restart(stacks);
  RankFailures::Report ranks = read_ranks(stacks, RankFailures::Failure::kReported, tracees);
  report(std::move(stacks), true, std::move(ranks));
}

bool Reporter::death(const Ending& ending, const Tracees& tracees) {
  // After a failure, a launcher may kill the rest of its job, and then start new ranks.
  const bool may_be_cleanup = ending.may_be_routine && first_.has_just_failed();
  if (may_be_cleanup && !first_.is_newer(ending.pid)) return false;
  auto [runs_python, stacks, plain_exit] =
      read_death(ending, reader_.binaries(), reader_.detail(), options_.locals_length);
  reader_.tidy();
  if (may_be_cleanup && !(stacks && is_of_distributed_job(*stacks))) return false;
  const bool exits_with_error = ending.death.status.value_or(0) != 0;
  if (auto exception = exceptions_.extract(ending.pid); exception && exits_with_error) {
    std::vector<Finding>& findings = exception.mapped().findings;
    if (stacks) findings.insert(findings.begin(), stacks->findings.begin(), stacks->findings.end());
    stacks = std::move(exception.mapped());
    stacks->death = ending.death;
  }
  if (stacks) {
    using enum RankFailures::Failure;
    first_.notice_restart(*stacks);
    RankFailures::Report ranks =
        read_ranks(*stacks, ending.hits_whole_job ? kWholeJob : kReported, tracees);
    // The stack of the job's first process shows how far the job had come.
    report(std::move(*stacks), ending.parent == 0, std::move(ranks));
    return true;
  }
  const bool is_reported = plain_exit && report_plain_exit(std::move(*plain_exit), tracees);
  if (runs_python && exits_with_error) gpu_.after_unexplained_exit(ending.pid);
  if (is_reported) return true;
  if (runs_python && exits_with_error) first_.add_unreported();
  keep_output_open();
  return false;
}

bool Reporter::report_plain_exit(ProcessStacks stacks, const Tracees& tracees) {
  first_.notice_restart(stacks);
  RankFailures::Report ranks = read_ranks(stacks, RankFailures::Failure::kPlainExit, tracees);
  if (ranks.job.processes.empty()) return false;
  if (ranks.leaver) {
    report_departure(stacks, std::move(ranks));
    return false;
  }
  const bool lacks_line = !options_.locals_length && may_have_lost_exception(stacks);
  if (stacks.findings.empty()) {
    const int status = stacks.death.value_or(Death{}).status.value_or(0);
    stacks.findings = {{.kind = "exit",
                        .cause = fmt::format("It exited with status {}.", status),
                        .facts = {{"status", int64_t{status}}}}};
  }
  const std::string label = process_label(stacks);
  report(std::move(stacks), true, std::move(ranks));
  if (!lacks_line) return true;
  output_.say(
      fmt::format("if an exception ended {}, --locals would add its line to the report.", label));
  keep_output_open();
  return true;
}

void Reporter::report_departure(const ProcessStacks& failed, RankFailures::Report ranks) {
  for (ProcessStacks& each : ranks.job.processes) gpu_.name_job(each);
  const ProcessStacks leaver = ranks.leaver.value_or(ProcessStacks{});
  first_.add_departure(leaver);
  report_job(ranks.job,
             fmt::format("{} has failed, after {} left the job. This is the job as it was then.",
                         process_label(failed), process_label(leaver)));
  snapshots_.save(ranks.job, Moment::kEarlier);
}

bool Reporter::keep_exception(int tid, const siginfo_t& info) {
  if (!may_announce_exception(info)) return false;
  gpu_.note_exception(procfs::process_of(tid));
  try {
    auto stacks = read_uncaught_exception(tid, reader_.binaries(), options_.locals_length);
    if (!stacks) return false;
    exceptions_[stacks->pid] = *stacks;
    snapshots_.copy_early(*stacks);
    return true;
  } catch (const std::exception& error) {
    log::debug("cannot read the exception of thread {}: {}", tid, error.what());
    return false;
  }
}

std::string Reporter::summary_of(const JobReading& job) const {
  JobSummary summary(options_.hang_seconds);
  for (const ProcessStacks& process : job.processes) summary.add(process);
  return summary.text(text_options());
}

void Reporter::report(ProcessStacks stacks, bool never_brief, RankFailures::Report ranks) {
  const auto dump = gpu_.explain(stacks);
  const ProcessStacks dumped = dump ? stacks : ProcessStacks{};
  print_and_save(std::move(stacks), never_brief, std::move(ranks));
  if (dump) gpu_.save_beside(*dump, dumped);
}

void Reporter::print_and_save(ProcessStacks stacks, bool never_brief, RankFailures::Report ranks) {
  if (ranks.leaver) report_departure(stacks, std::exchange(ranks, {}));
  // The report that shows where it waited says more than the error that has ended the wait.
  if (ranks.was_shown && !stacks.findings.empty() &&
      stacks.findings[0].kind == "python_exception") {
    output_.say(fmt::format("{} is {}. {}", process_label(stacks), how_it_ends(stacks),
                            first_.add(stacks).value_or("It follows the failure above.")));
    keep_output_open();
    return;
  }
  // The job stands in the place of the process, unless that is no more to blame than the others.
  const bool shows_job = !ranks.job.processes.empty() && !ranks.blames_none;
  const bool is_new = counter_.add(stacks) || shows_job;
  const std::optional<std::string> follows = first_.add(stacks);
  const bool is_brief = follows && !never_brief && !shows_job && may_be_consequence(stacks);
  if (follows && is_new) stacks.notes.insert(stacks.notes.begin(), *follows);
  if (shows_job) {
    std::ranges::replace_if(
        ranks.job.processes, [&](const ProcessStacks& each) { return each.pid == stacks.pid; },
        stacks);
    output_.write(fmt::format("\npyext: process {} is {}.\n{}\n", stacks.pid, how_it_ends(stacks),
                              summary_of(ranks.job)));
    for (const UnreadableProcess& each : ranks.job.unreadable) output_.say(each.reason);
  } else if (is_new && is_brief) {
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
  if (!ranks.remark.empty()) output_.say(ranks.remark);
  keep_output_open();
  if (file_) file_->add_crash(stacks);
  if (ranks.blames_none) {
    report_job(ranks.job, "the signal went to the whole job. These are its ranks at that moment.");
  } else if (file_) {
    if (shows_job) file_->set_snapshot(ranks.job.processes, ranks.job.unreadable);
    save(is_new && !is_brief);
  }
  if (ranks.job.processes.empty() && is_new && !is_brief) ranks.job.processes = {std::move(stacks)};
  snapshots_.save(ranks.job, ranks.moment);
  keep_output_open();
}

void Reporter::report_job(const JobReading& job, std::string_view why) {
  for (const UnreadableProcess& each : job.unreadable) output_.say(each.reason);
  output_.write(fmt::format("\npyext: {}\n{}\n", why,
                            job.processes.size() == 1
                                ? stacks_as_text(job.processes[0], text_options())
                                : summary_of(job)));
  keep_output_open();
  if (!file_) return;
  file_->set_snapshot(job.processes, job.unreadable);
  save(true);
}

void Reporter::forget(int pid) {
  exceptions_.erase(pid);
  snapshots_.forget(pid);
  gpu_.forget(pid);
  if (file_) file_->forget(pid);
}

void Reporter::keep_output_open() {
  output_.keep_open(counts_due_ || first_.reminder());
}

void Reporter::snapshot(const std::vector<int>& pids, std::string_view why) {
  print_counts();
  const diagnose::KernelWaits waits = diagnose::read_kernel_waits(pids);
  JobReading job = reader_.read({pids, {}, kLongestSnapshot});
  diagnose::complete_job(job.processes, waits);
  ranks_.add_ended(job.processes);
  report_job(job, why);
  snapshots_.save(job, Moment::kNow);
  gpu_.offer_dump(job);
  keep_output_open();
}

void Reporter::print_counts() {
  if (!std::exchange(counts_due_, std::nullopt)) return;
  for (const std::string& line : counter_.take_counts()) output_.say(line);
  keep_output_open();
}

void Reporter::finish() {
  snapshots_.finish();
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

}  // namespace pyext::run
