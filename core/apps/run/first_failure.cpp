#include "apps/run/first_failure.h"

#include <fmt/format.h>

namespace pyext::run {
namespace {

constexpr auto kTimeToFollow = std::chrono::seconds(10);

bool is_recent(const std::optional<Clock::time_point>& time) {
  return time && Clock::now() - *time < kTimeToFollow;
}

}  // namespace

std::string process_label(const ProcessStacks& process) {
  const auto rank = process.role.rank;
  return fmt::format("process {}{}", process.pid, rank ? fmt::format(" (rank {})", *rank) : "");
}

bool FirstFailure::has_just_failed() const {
  return is_recent(latest_);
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
  return fmt::format("{} {} first, and its report is above. {}", name_, verb_, cause_);
}

}  // namespace pyext::run
