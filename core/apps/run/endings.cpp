#include "apps/run/endings.h"

#include <fmt/ranges.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "platform/linux/pause.h"
#include "platform/linux/procfs.h"
#include "platform/linux/ptrace_rights.h"
#include "platform/linux/tracee.h"
#include "support/text.h"

namespace pyext::run {
namespace {

// For so long after a signal, an exit or a SIGKILL counts as a result of it.
constexpr auto kTimeToShutDown = std::chrono::minutes(2);
constexpr size_t kLongestSenderName = 80;

// The others are ignored by default, only stop a process, or are never reported.
bool is_worth_remembering(int signal) {
  constexpr std::array kOthers{SIGCHLD, SIGCONT, SIGURG,  SIGWINCH, SIGSTOP,
                               SIGTSTP, SIGTTIN, SIGTTOU, SIGPIPE};
  return std::ranges::count(kOthers, signal) == 0;
}

std::string name_of_sender(int pid) {
  std::vector<std::string> words = procfs::arguments(pid);
  if (words.empty()) return procfs::name(pid, pid);
  for (std::string& word : words) {
    if (word.starts_with('/')) word = std::string(base_name(word));
  }
  std::string line = fmt::format("{}", fmt::join(words, " "));
  std::ranges::replace(line, '\n', ' ');
  return shortened(line, kLongestSenderName);
}

// The pid that a stopped thread is sending SIGKILL to, or a process group as kill() takes it.
std::optional<int> target_of_kill(int tid) {
  const auto call = procfs::system_call(tid, tid);
  if (!call) return std::nullopt;
  const auto argument = [&](size_t i) { return static_cast<int>(call->arguments.at(i).value()); };
  const bool kills =
      ((call->number == SYS_kill || call->number == SYS_tkill) && argument(1) == SIGKILL) ||
      (call->number == SYS_tgkill && argument(2) == SIGKILL);
  return kills ? std::optional(argument(0)) : std::nullopt;
}

// The other threads can come to their exits before the one that has sent the signal, and a thread
// shows no system call while it runs.
void await_running_threads(int pid) {
  const auto runs = [&](int tid) {
    return !procfs::system_call(pid, tid) && !procfs::has_exited(pid, tid);
  };
  if (std::ranges::any_of(procfs::thread_ids(pid), runs))
    with_ending_tracee_paused(pid, [](const PausedThreads&) {});
}

// A filter such as `head` closes a standard stream on purpose. Python ignores SIGPIPE, so this
// matters only in a program that has restored its default.
bool has_lost_other_channel(int tid, int signal) {
  if (signal != SIGPIPE || procfs::has_signal(tid, "SigIgn", SIGPIPE)) return false;
  const auto call = procfs::system_call(tid, tid);
  return call && call->arguments[0].value() > STDERR_FILENO;
}

// In seconds; 0 if the process has not reached it.
uint64_t exceeded_cpu_limit(int pid) {
  rlimit limit{};
  if (::prlimit(pid, RLIMIT_CPU, nullptr, &limit) != 0) return 0;
  // The kernel checks the limit against a coarser clock.
  return procfs::cpu_seconds(pid) + 0.1 >= 0.99 * static_cast<double>(limit.rlim_max)
             ? limit.rlim_max
             : 0;
}

}  // namespace

Endings::Sent Endings::identify(int pid, const siginfo_t& info) const {
  Sent sent{{.signal = info.si_signo}, Clock::now(), !was_sent(info) || info.si_code == SI_TIMER};
  if (sent.from_kernel) return sent;
  int sender = info.si_pid;
  // The number is one of the receiver's pid namespace, and 0 for a sender outside it.
  if (pid != ::getpid() && sender != pid && procfs::innermost_id(pid, pid) != pid) {
    std::vector<int> known = family_.ancestors(pid);
    known.insert(known.begin(), pid);
    const auto found =
        std::ranges::find(known, sender, [](int each) { return procfs::innermost_id(each, each); });
    sent.from_job = sender != 0;
    sender = found == known.end() ? 0 : *found;
  }
  if (sender == 0) return sent;
  sent.death.sender = sender;
  sent.from_job = sender != pid && family_.contains(sender);
  if (!sent.from_job && sender != pid) sent.death.sender_name = name_of_sender(sender);
  return sent;
}

void Endings::on_own_signal(const siginfo_t& info) {
  if (is_worth_remembering(info.si_signo) && (!was_sent(info) || info.si_pid != ::getpid()))
    own_[info.si_signo] = identify(::getpid(), info);
}

void Endings::on_signal(int tid, const siginfo_t& info) {
  const int signal = info.si_signo;
  if (!is_worth_remembering(signal) && !has_lost_other_channel(tid, signal)) return;
  const int pid = procfs::process_of(tid);
  Sent sent = identify(pid, info);
  if (sent.death.sender == ::getpid() && own_.contains(signal)) sent = own_[signal];
  // A handler often cleans up, and then raises the signal again.
  if (sent.death.sender == pid && latest(pid, signal)) return;
  const bool is_for_thread = info.si_code == SI_TKILL || signal == SIGPIPE;
  sent.death.tid = sent.death.sender == pid && is_for_thread ? tid : pid;
  got_[pid][signal] = std::move(sent);
}

void Endings::forget(int pid) {
  got_.erase(pid);
}

const Endings::Sent* Endings::latest(int pid, int signal) const {
  const auto process = got_.find(pid);
  if (process == got_.end()) return nullptr;
  const auto sent = process->second.find(signal);
  const bool is_recent =
      sent != process->second.end() && Clock::now() - sent->second.at < kTimeToShutDown;
  return is_recent ? &sent->second : nullptr;
}

bool Endings::was_asked_to_end(int pid) const {
  const Sent* term = latest(pid, SIGTERM);
  return latest(pid, SIGINT) || (term && term->from_job);
}

std::optional<Ending> Endings::assess(int pid, const Death& death) {
  Ending ending{pid, family_.parent_of(pid), death};
  if (death.signal == SIGKILL) return assess_kill(ending) ? std::optional(ending) : std::nullopt;
  // After any SIGTERM, an exit is the program's way to obey.
  if (death.status) return is_obeying(pid) ? std::nullopt : std::optional(ending);
  const Sent* sent = latest(pid, death.signal);
  if (!sent || sent->from_job || death.signal == SIGINT) return std::nullopt;
  // A job that has given a child a terminal of its own closes that to end the child.
  const auto is_elsewhere = [&](int ancestor) { return ::getsid(ancestor) != ::getsid(pid); };
  if (death.signal == SIGHUP && sent->from_kernel &&
      std::ranges::any_of(family_.ancestors(pid), is_elsewhere))
    return std::nullopt;
  ending.death = sent->death;
  ending.origin.from_kernel = sent->from_kernel;
  const auto own = own_.find(death.signal);
  ending.hits_whole_job = is_pending(death.signal) ||
                          (own != own_.end() && own->second.death.sender == sent->death.sender);
  return ending;
}

// Returns false if the kill is routine.
bool Endings::assess_kill(Ending& ending) {
  const int pid = ending.pid;
  // It shows none of the evidence below.
  if (is_gvisor()) return false;
  await_running_threads(pid);
  for (const int tid : procfs::thread_ids(pid)) {
    const auto target = target_of_kill(tid);
    // To kill its own group is a way to clean up.
    if (target && (*target == 0 || *target == -::getpgid(pid))) return false;
    if (target != procfs::innermost_id(pid, pid)) continue;
    ending.death.tid = tid;
    ending.death.sender = pid;
    return !was_asked_to_end(pid);
  }
  ending.origin.shortage = oom_.claim(pid);
  ending.death.out_of_memory = ending.origin.shortage.has_value();
  ending.origin.cpu_limit = exceeded_cpu_limit(pid);
  if (ending.origin.shortage || ending.origin.cpu_limit != 0) return true;
  if (const Sent* term = latest(pid, SIGTERM); term && !term->from_job) {
    ending.origin.warning = term->death;
    ending.origin.seconds_since_warning =
        std::chrono::duration<double>(Clock::now() - term->at).count();
    return true;
  }
  if (ending.parent == 0 || family_.ancestors_have_slept(pid)) return true;
  ending.may_be_routine = true;
  // A process can ask the kernel for SIGKILL at its parent's end.
  return !was_asked_to_end(pid) && !procfs::has_exited(ending.parent, ending.parent);
}

}  // namespace pyext::run
