#include "apps/run/signal_forwarder.h"

#include <algorithm>

namespace pyext::run {
namespace {

// A sender that signals several processes one by one is done within this time.
constexpr auto kSenderDelay = std::chrono::milliseconds(50);

bool is_realtime(int signal) {
  return signal >= SIGRTMIN;
}

}  // namespace

void SignalForwarder::add(const siginfo_t& info, bool group_only) {
  const int signal = info.si_signo;
  // As in the kernel, SIGCONT and the stop signals cancel each other.
  if (signal == SIGCONT) cancel_stops();
  if (is_terminal_stop(signal))
    std::erase_if(waiting_, [](const Waiting& each) { return each.info.si_signo == SIGCONT; });

  const Recipients recipients = witnesses_.take(signal);
  if (recipients == Recipients::kProcessGroup) {
    group_.signal_job_group(signal);
    job_got(signal);
  } else if (!group_only) {
    waiting_.push_back({info, Clock::now(), recipients});
  }
}

void SignalForwarder::cancel_stops() {
  std::erase_if(waiting_, [](const Waiting& each) { return is_terminal_stop(each.info.si_signo); });
}

std::optional<Clock::time_point> SignalForwarder::next_due() const {
  if (waiting_.empty()) return std::nullopt;
  return waiting_.front().received + kSenderDelay;
}

void SignalForwarder::send_due(bool tracing) {
  while (!waiting_.empty() && waiting_.front().received + kSenderDelay <= Clock::now()) {
    send(waiting_.front(), tracing);
    waiting_.pop_front();
  }
}

void SignalForwarder::send(const Waiting& waiting, bool tracing) {
  const int signal = waiting.info.si_signo;
  Recipients recipients = waiting.recipients;
  // While pyext has the signal pending again, what the witnesses hold belongs to that one.
  if (!is_pending(signal)) recipients = std::max(recipients, witnesses_.take(signal));
  if (recipients == Recipients::kProcessGroup) {
    group_.signal_job_group(signal);
    return;
  }
  // A tracer sees whether the job was among them.
  if (recipients == Recipients::kEveryProcess && !tracing) return;
  // Two standard signals that come this close together may merge without pyext too. SIGCONT is
  // never left out, since a stop may have come between them.
  const auto got = job_got_.find(signal);
  const bool may_merge = recipients == Recipients::kEveryProcess || !is_realtime(signal);
  if (may_merge && signal != SIGCONT && got != job_got_.end() &&
      got->second >= waiting.received - kSenderDelay)
    return;
  if (waiting.info.si_code == SI_QUEUE) {
    ::sigqueue(job_, signal, waiting.info.si_value);
  } else {
    ::kill(job_, signal);
  }
}

}  // namespace pyext::run
