#include "inspect/diagnose/ranks/absence_text.h"

#include <algorithm>

#include "inspect/diagnose/ranks/rank_text.h"

namespace pyext::diagnose::ranks {

std::string_view stop_text(Suspension suspension) {
  if (suspension == Suspension::kDebugger) return "stopped in a debugger";
  return suspension == Suspension::kFrozen ? "frozen by its cgroup" : "stopped by a signal";
}

std::string worker_text(const Worker& worker) {
  std::string text = fmt::format("That is process {}, which ", worker.pid);
  if (worker.end)
    return fmt::format("{}{} {}.", text, worker.end->text, in_function(*worker.place));
  text += "is ";
  if (worker.suspension != Suspension::kNone)
    text += fmt::format("{} ", stop_text(worker.suspension));
  if (worker.is_deadlocked) text += "deadlocked ";
  return fmt::format("{}{}{}.", text, in_function(*worker.place),
                     worker.task->empty() ? "" : ", " + *worker.task);
}

std::string absence_text(const Meeting& meeting) {
  if (meeting.kind != Meeting::Kind::kTransfer) return "not arrived in " + meeting_text(meeting);
  const Waiter& waiter = meeting.waiters[0];
  const bool sends = waiter.call->kind == Operation::Kind::kSend;
  return fmt::format("not {} what rank {} waits to {}", sends ? "received" : "sent",
                     waiter.rank->number, sends ? "send" : "receive");
}

std::string hidden_wait_text(const Rank& rank) {
  if (std::ranges::any_of(rank.transfers, &Transfer::is_awaited))
    return "It is not known with which rank it exchanges a message. That rank may be the cause.";
  if (!rank.call->empty())
    return fmt::format("The state of its own {} is not known, so it may only be waiting.",
                       *rank.call);
  const auto is_on_device = [](const Membership& each) { return each.group->queues_on_device; };
  return rank.lacks_history && std::ranges::any_of(rank.memberships, is_on_device)
             ? "Without a history its sends and receives are not known, so it may only be waiting."
             : "";
}

std::string wait_text(const Meeting& meeting) {
  const Waiter& first = meeting.first_waiter();
  const std::vector<int> ranks = meeting.waiting_ranks();
  const std::string where = meeting_text(meeting) + at_line(first.place());
  if (first.has_given_up)
    return fmt::format("{} given up waiting in {}.", named(ranks, "has", "have"), where);
  const std::optional<double> seconds = first.seconds();
  if (!first.holds_up) {
    return fmt::format("{} issued {}, and may be busy meanwhile.", named(ranks, "has", "have"),
                       where);
  }
  if (!seconds)
    return fmt::format("{} in {}, for an unknown time.", named(ranks, "waits", "wait"), where);
  return fmt::format("{} waited for {} in {}.", named(ranks, "has", "have"),
                     duration_text(*seconds), where);
}

}  // namespace pyext::diagnose::ranks
