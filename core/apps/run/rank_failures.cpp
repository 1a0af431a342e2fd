#include "apps/run/rank_failures.h"

#include <algorithm>
#include <set>

#include "apps/run/group_threads.h"
#include "apps/run/leaving_rank.h"
#include "inspect/diagnose/evidence.h"
#include "inspect/diagnose/job_family.h"
#include "inspect/diagnose/job_role.h"
#include "inspect/diagnose/live_state.h"
#include "inspect/report/stack_text.h"
#include "inspect/stack/collectives.h"
#include "packs/torch/distributed/launchers.h"
#include "platform/linux/tracee.h"
#include "support/log.h"

namespace pyext::run {
namespace {

constexpr auto kLongestHold = std::chrono::seconds(10);
// The threads of all groups of a rank end within this time.
constexpr auto kOneDeparture = std::chrono::seconds(1);
constexpr auto kDepartureKept = std::chrono::seconds(10);
constexpr auto kLongestLookDelay = std::chrono::seconds(3600);
// A launcher gives the other ranks half a minute to end.
constexpr auto kQuietAfterReport = std::chrono::seconds(60);
constexpr size_t kEndedRanksKept = 256;

constexpr std::string_view kHowToSeeOthers =
    "the other ranks do not run under this `pyext run`. To have them in the report, put it before "
    "the launcher of this host's ranks. To see them now, run `pyext dump --all --json` on each "
    "host, and give the reports to `pyext merge`.";
constexpr std::string_view kOthersMayBeFirst =
    "a rank that is not in this report may have failed first. With --report on each host, `pyext "
    "merge` can tell.";

template <class Job>
auto* entry_of(Job& job, int pid) {
  const auto found = std::ranges::find(job.processes, pid, &ProcessStacks::pid);
  return found == job.processes.end() ? nullptr : &*found;
}

bool is_live_rank(const ProcessStacks& process) {
  return process.role.rank && !process.death && !process.crash;
}

bool waits_for_ranks(const ProcessStacks& process) {
  return is_live_rank(process) && !process.role.collective.empty();
}

// Whether another rank waits in one of its groups. Even a rank whose number is not known is in the
// default group.
bool is_awaited(const JobReading& job, const ProcessStacks& leaver) {
  return std::ranges::any_of(job.processes, [&](const ProcessStacks& each) {
    const ProcessGroup* group = waits_for_ranks(each) ? awaited_group(each.role) : nullptr;
    return each.pid != leaver.pid && group &&
           (group->is_default || group->members.contains(leaver.role.rank.value_or(-1)));
  });
}

std::vector<int> peers_to_hold(const JobReading& job, int leaver) {
  std::vector<int> held;
  for (const ProcessStacks& each : job.processes) {
    if (each.pid != leaver && is_live_rank(each) && is_own_tracee(each.pid))
      held.push_back(each.pid);
  }
  return held;
}

// Not one that is shutting down, nor a task that only has a number.
bool is_at_work_in_job(const ProcessStacks& process) {
  const auto runs_python = [](const ThreadStack& each) {
    return diagnose::innermost_python(each) != nullptr;
  };
  return waits_for_ranks(process) || (is_live_rank(process) && process.role.state &&
                                      std::ranges::any_of(process.threads, runs_python));
}

bool has_other(const JobReading& job, int pid, bool (*is_so)(const ProcessStacks&)) {
  return std::ranges::any_of(
      job.processes, [&](const ProcessStacks& each) { return each.pid != pid && is_so(each); });
}

bool may_share_job(const JobRole& one, const JobRole& other) {
  return one.job.empty() || other.job.empty() || one.job == other.job;
}

// A launcher starts all ranks of a host, or the first rank starts the others, as Lightning's does.
bool were_started_together(const ProcessStacks& one, const ProcessStacks& other) {
  return one.parent == other.parent || one.parent == other.pid ||
         (other.parent == one.pid && has_own_group(one));
}

// At its exit a rank no longer has the framework's state. The processes that were started with it
// tell its job, and its rank too if they leave only one.
void infer_from_siblings(ProcessStacks& process, const std::vector<ProcessStacks>& others) {
  JobRole& role = process.role;
  std::set<int> taken;
  const JobRole* model = nullptr;
  for (const ProcessStacks& each : others) {
    const bool is_sibling = were_started_together(process, each);
    if (each.pid == process.pid || !is_sibling || !each.role.rank || !each.role.world_size)
      continue;
    if (model && model->world_size != each.role.world_size) return;
    if (!model || each.role.state) model = &each.role;
    taken.insert(*each.role.rank);
  }
  if (!model || role.state) return;
  if (!role.rank) {
    const bool is_last = std::cmp_equal(taken.size() + 1, model->world_size.value_or(0));
    const bool has_one_gap = std::cmp_equal(*taken.rbegin() - *taken.begin(), taken.size());
    if (!is_last && !has_one_gap) return;
    int rank = is_last ? 0 : *taken.begin();
    while (taken.contains(rank)) ++rank;
    const auto has_it = [&](const ProcessStacks& each) {
      return each.role.rank == rank && each.role.state && each.role.job == model->job;
    };
    if (std::ranges::any_of(others, has_it)) return;
    role = {rank, model->world_size};
  }
  if (role.world_size == model->world_size && !taken.contains(role.rank.value_or(0)))
    role.job = model->job;
}

void drop_inherited_rank(ProcessStacks& process) {
  if (process.role.rank && !diagnose::is_rank(process)) process.role = {};
}

size_t count_missing_ranks(const std::vector<ProcessStacks>& processes) {
  std::set<int> ranks;
  int world_size = 0;
  for (const ProcessStacks& each : processes) {
    if (!each.role.rank) continue;
    ranks.insert(*each.role.rank);
    world_size = std::max(world_size, each.role.world_size.value_or(0));
  }
  return std::max(ranks.size(), static_cast<size_t>(world_size)) - ranks.size();
}

bool is_rank_without_number(const ProcessStacks& process) {
  return !process.role.rank && !process.role.child_of_rank && has_own_group(process);
}

// A rank that has lost its number at its exit must not pass for a worker of the rank that has
// started it.
void settle_ranks_at_exit(std::vector<ProcessStacks>& processes) {
  std::map<int, JobRole> unnumbered;
  for (const ProcessStacks& each : processes) {
    if (is_rank_without_number(each)) unnumbered[each.pid] = each.role;
  }
  diagnose::settle_ranks(processes);
  if (count_missing_ranks(processes) == 0) return;
  for (ProcessStacks& each : processes) {
    if (each.role.child_of_rank && unnumbered.contains(each.pid)) each.role = unnumbered[each.pid];
  }
}

}  // namespace

// Nothing if the pyext of another task reports on them.
std::optional<JobReading> RankFailures::read_others(int pid, const Tracees& tracees,
                                                    bool spares_memory) {
  JobReader::Request request{tracees(), {}, kLongestHold, spares_memory};
  if (siblings_.exist()) {
    auto others = siblings_.claim();
    if (!others) return std::nullopt;
    request.others = std::move(*others);
  }
  // A pause ends some system calls with EINTR. Python retries those, but not every program does.
  const auto is_left_out = [&](int each) { return each == pid || !maps_python(each); };
  std::erase_if(request.traced,
                [&](int each) { return !is_own_tracee(each) || is_left_out(each); });
  std::erase_if(request.others, is_left_out);
  // The time may not last for all.
  std::ranges::stable_partition(request.traced, has_group_threads);
  return reader_.read(request);
}

// Adds `subject` and the ranks that have ended, and drops what is not of its job.
void RankFailures::complete_reading(JobReading& job, ProcessStacks& subject) const {
  std::vector<ProcessStacks>& processes = job.processes;
  processes.insert(processes.begin(), subject);
  settle_ranks_at_exit(processes);
  add_ended(processes);
  if (!processes[0].role.child_of_rank && is_in_group(subject))
    infer_from_siblings(processes[0], processes);
  subject.role = processes[0].role;
  std::set<int> foreign;
  for (const ProcessStacks& each : processes) {
    // Without a state, the name of a job is only a guess from the environment.
    if (each.role.state && each.parent != subject.parent && !may_share_job(each.role, subject.role))
      foreign.insert(each.pid);
  }
  std::erase_if(processes, [&](const ProcessStacks& each) {
    const JobRole& role = each.role;
    if (is_rank_without_number(each) && were_started_together(subject, each)) return false;
    return each.pid != subject.pid && (each.python_version.empty() || foreign.contains(each.pid) ||
                                       foreign.contains(each.parent) ||
                                       (!role.rank && !role.child_of_rank && !role.spawn_index));
  });
}

void RankFailures::add_ended(std::vector<ProcessStacks>& processes) const {
  for (ProcessStacks ended : ended_) {
    // A launcher that starts a job again gives the same ranks to new processes.
    const auto was_its_peer = [&](const ProcessStacks& each) {
      return is_live_rank(each) &&
             (each.parent == ended.parent || each.pid == ended.parent ||
              (!each.role.job.empty() && each.role.job == ended.role.job)) &&
             started_at(each.pid) < ended.time;
    };
    if (std::ranges::none_of(processes, was_its_peer)) continue;
    drop_inherited_rank(ended);
    infer_from_siblings(ended, processes);
    const auto is_same = [&](const ProcessStacks& each) {
      return each.pid == ended.pid ||
             (each.role.rank == ended.role.rank && may_share_job(each.role, ended.role));
    };
    if (ended.role.rank && std::ranges::none_of(processes, is_same))
      processes.push_back(std::move(ended));
  }
}

// The ranks that `job` lacks may be those of this host that are ending, or have lost their numbers.
std::string RankFailures::remark_on(const JobReading& job, const ProcessStacks& failed) const {
  std::set<int> own;
  for (const ProcessStacks& each : job.processes) {
    if (is_rank_without_number(each) || (each.pid == failed.pid && !each.role.rank))
      own.insert(each.pid);
  }
  const double start = started_at(failed.pid);
  const auto add_if_left_out = [&](const ProcessStacks& each) {
    if (each.time > start && !each.role.child_of_rank && !entry_of(job, each.pid) &&
        were_started_together(failed, each))
      own.insert(each.pid);
  };
  for (const auto& [pid, member] : members_) add_if_left_out(member.last_seen);
  std::ranges::for_each(ended_, add_if_left_out);
  return std::string(count_missing_ranks(job.processes) > own.size() ? kOthersMayBeFirst : "");
}

bool RankFailures::follows_report(int pid) const {
  const auto until = quiet_until_.find(pid);
  return until != quiet_until_.end() && Clock::now() < until->second;
}

void RankFailures::remember(const JobReading& job, Clock::duration quiet) {
  for (const ProcessStacks& each : job.processes) {
    if (!each.death) quiet_until_[each.pid] = Clock::now() + quiet;
  }
}

// Whether a failure of this process is to be reported with the job as it was at the departure.
bool RankFailures::departure_explains(int pid) const {
  if (!departure_ || Clock::now() - departure_->at > kDepartureKept) return false;
  const ProcessStacks* then = entry_of(departure_->job, pid);
  if (!then || (!departure_->is_ending && pid != departure_->pid && !waits_for_ranks(*then)))
    return false;
  // A rank that has destroyed only one of its groups is still in the job.
  return departure_->is_ending || !has_group_threads(departure_->pid);
}

std::vector<int> RankFailures::on_leave(int pid, const Tracees& tracees) {
  const Clock::time_point now = Clock::now();
  if (const auto known = members_.find(pid);
      known != members_.end() && (now - known->second.at < kOneDeparture ||
                                  known->second.last_seen.death || known->second.last_seen.crash))
    return {};
  std::vector<int> others = tracees();
  std::erase(others, pid);
  if (others.empty() && !siblings_.exist()) return {};
  try {
    members_[pid].at = now;
    const LeavingRank rank = read_leaving_rank(pid, reader_.binaries());
    members_[pid].last_seen = rank.outline;
    if (follows_report(pid) || departure_explains(pid)) return {};
    // A job that recovers from errors would otherwise be held at each of them.
    if (rank.is_failing && !left_failing_.insert(pid).second) return {};
    if (!rank.is_failing && (now < next_look_ || !any_rank_may_wait(others))) return {};

    auto job = read_others(pid, tracees, false);
    if (!job) return {};
    ProcessStacks stacks = reader_.read_one(pid, std::nullopt);
    if (rank.is_failing) add_pending_exception(stacks, reader_.binaries(), reader_.locals_length());
    drop_inherited_rank(stacks);
    complete_reading(*job, stacks);
    members_[pid] = {stacks, Clock::now()};
    if (!rank.is_failing) {
      next_look_ = Clock::now() + look_delay_;
      look_delay_ = std::min<Clock::duration>(2 * look_delay_, kLongestLookDelay);
    }
    if (!has_other(*job, pid, rank.is_failing ? is_at_work_in_job : waits_for_ranks)) return {};
    departure_ = {pid, std::move(*job), Clock::now(), rank.is_failing || rank.is_shutting_down};
    const bool ends_job =
        rank.is_failing || (rank.is_shutting_down && is_awaited(departure_->job, stacks));
    if (!ends_job) return {};
  } catch (const std::exception& error) {
    log::debug("cannot read process {} as it leaves its job: {}", pid, error.what());
    return {};
  }
  return peers_to_hold(departure_->job, pid);
}

bool RankFailures::is_in_group(const ProcessStacks& process) const {
  return members_.contains(process.pid) ||
         std::ranges::any_of(process.threads, torch::serves_group) ||
         (process.threads.empty() && has_group_threads(process.pid));
}

bool RankFailures::is_member(ProcessStacks& failed) const {
  const JobRole& role = failed.role;
  if (role.child_of_rank) return false;
  if (!is_in_group(failed))
    return role.spawn_index || (role.world_size != 1 && diagnose::is_rank(failed));
  drop_inherited_rank(failed);
  return role.world_size != 1;
}

RankFailures::Report RankFailures::report_departure(ProcessStacks& failed, Failure failure) {
  Departure departure = std::exchange(departure_, std::nullopt).value_or(Departure{});
  Report report{.job = std::move(departure.job), .moment = Moment::kEarlier};
  ProcessStacks* leaver = entry_of(report.job, departure.pid);
  if (departure.pid != failed.pid) {
    report.leaver = *leaver;
    if (!failed.role.rank) failed.role = entry_of(report.job, failed.pid)->role;
  } else if (failure == Failure::kPlainExit) {
    leaver->death = failed.death;
    failed = *leaver;
  } else {
    if (!failed.role.state) failed.role = leaver->role;
    *leaver = failed;
  }
  return report;
}

RankFailures::Report RankFailures::report_now(ProcessStacks& failed, Failure failure,
                                              const Tracees& tracees) {
  auto job = read_others(failed.pid, tracees, failed.death && failed.death->out_of_memory);
  if (!job) return {};
  complete_reading(*job, failed);
  if (failed.role.child_of_rank) return {};
  const bool is_reported = failure == Failure::kReported;
  if (has_other(*job, failed.pid, is_reported ? is_live_rank : is_at_work_in_job))
    return {std::move(*job)};
  remember(*job, kDepartureKept);
  if (!job->unreadable.empty()) return {.remark = job->unreadable[0].reason};
  const bool is_alone = is_reported && job->processes.size() == 1 && failed.role.world_size > 1;
  return {.remark = std::string(is_alone ? kHowToSeeOthers : "")};
}

RankFailures::Report RankFailures::on_failure(ProcessStacks& failed, Failure failure,
                                              const Tracees& tracees) {
  const int pid = failed.pid;
  if (follows_report(pid)) return {.was_shown = shown_.contains(pid)};
  const auto is_quiet = [&](const auto& each) { return follows_report(each.first); };
  if (failure == Failure::kWholeJob && std::ranges::any_of(quiet_until_, is_quiet)) return {};
  // The launcher may be the first to die of such a signal.
  if (!is_member(failed) &&
      (failure != Failure::kWholeJob || std::ranges::none_of(tracees(), has_group_threads)))
    return {};
  // A crash or a kill is a cause of its own, while an exception may be that of a lost connection.
  const bool may_follow =
      (failed.death && failed.death->status) || (departure_ && departure_->pid == pid);
  Report report = failure != Failure::kWholeJob && may_follow && departure_explains(pid)
                      ? report_departure(failed, failure)
                      : report_now(failed, failure, tracees);
  if (!report.leaver && !failed.role.child_of_rank) members_[pid] = {failed, Clock::now()};
  if (report.job.processes.empty()) return report;
  remember(report.job, kQuietAfterReport);
  for (const ProcessStacks& each : report.job.processes) {
    if (waits_for_ranks(each)) shown_.insert(each.pid);
  }
  report.blames_none = failure == Failure::kWholeJob;
  if (report.blames_none) entry_of(report.job, pid)->death.reset();
  if (!report.blames_none) report.remark = remark_on(report.job, failed);
  return report;
}

void RankFailures::on_end(int pid, const Death& death) {
  quiet_until_.erase(pid);
  shown_.erase(pid);
  left_failing_.erase(pid);
  const auto finish = [&](ProcessStacks& process) {
    if (!process.death && !process.crash) process.death = death;
  };
  if (departure_ && departure_->pid == pid) finish(*entry_of(departure_->job, pid));
  auto member = members_.extract(pid);
  if (!member || member.mapped().last_seen.pid == 0) return;
  if (ended_.size() == kEndedRanksKept) ended_.erase(ended_.begin());
  finish(ended_.emplace_back(std::move(member.mapped().last_seen)));
}

}  // namespace pyext::run
