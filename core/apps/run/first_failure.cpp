#include "apps/run/first_failure.h"

#include <fmt/format.h>

#include "apps/run/group_threads.h"
#include "apps/run/job_reader.h"
#include "inspect/diagnose/live_state.h"

namespace pyext::run {
namespace {

constexpr auto kTimeToFollow = std::chrono::seconds(10);

bool is_recent(const std::optional<Clock::time_point>& time) {
  return time && Clock::now() - *time < kTimeToFollow;
}

bool was_started_after(int pid, const std::optional<Clock::time_point>& time) {
  return time && diagnose::seconds_since_1970() - started_at(pid) <
                     std::chrono::duration<double>(Clock::now() - *time).count();
}

}  // namespace

bool is_of_distributed_job(const ProcessStacks& process) {
  const JobRole& role = process.role;
  return role.rank || role.child_of_rank || role.spawn_index || has_own_group(process);
}

std::string process_label(const ProcessStacks& process) {
  const auto rank = process.role.rank;
  return fmt::format("process {}{}", process.pid, rank ? fmt::format(" (rank {})", *rank) : "");
}

bool FirstFailure::has_just_failed() const {
  return is_recent(latest_);
}

bool FirstFailure::is_newer(int pid) const {
  return was_started_after(pid, latest_);
}

void FirstFailure::notice_restart(const ProcessStacks& process) {
  const int rank = process.role.child_of_rank ? process.parent : process.pid;
  if (!is_of_distributed_job(process) || !was_started_after(rank, at_)) return;
  at_.reset();
  has_followers_ = false;
}

std::optional<std::string> FirstFailure::add(const ProcessStacks& process) {
  const int sender = process.death.value_or(Death{}).sender;
  latest_ = Clock::now();
  if (at_ && is_recent(at_)) {
    if (sender != 0 && sender == sender_) return fmt::format("So did {}.", name_);
    has_followers_ = true;
    return fmt::format("It follows the death of {} by {:.1f} seconds.", name_,
                       std::chrono::duration<double>(Clock::now() - *at_).count());
  }
  at_ = Clock::now();
  has_earlier_ = !name_.empty();
  sender_ = sender;
  verb_ = "died";
  name_ = process_label(process);
  cause_ = process.death && !process.findings.empty() ? process.findings[0].cause : "";
  has_followers_ = false;
  return std::nullopt;
}

void FirstFailure::add_departure(const ProcessStacks& process) {
  if (is_recent(at_)) return;
  add(process);
  cause_ = "It left the job while other ranks waited.";
  verb_ = "ended";
}

void FirstFailure::add_unreported() {
  latest_ = Clock::now();
  has_followers_ = has_followers_ || is_recent(at_);
}

std::optional<std::string> FirstFailure::reminder() const {
  if (!has_followers_ || cause_.empty()) return std::nullopt;
  return fmt::format("{}{} {} first, and its report is above. {}",
                     has_earlier_ ? "in the latest series of failures, " : "", name_, verb_,
                     cause_);
}

}  // namespace pyext::run
