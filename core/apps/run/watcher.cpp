#include "apps/run/watcher.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <future>
#include <set>

#include "apps/run/inherited_descriptors.h"
#include "apps/run/tracer.h"
#include "apps/run/watcher_activities.h"
#include "apps/run/watcher_socket.h"
#include "platform/linux/crash.h"
#include "platform/linux/procfs.h"
#include "platform/linux/ptrace_rights.h"
#include "platform/linux/tracee.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/log.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::run {
namespace {

constexpr int kEventsBetweenRequests = 64;
constexpr int kPeek = WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL;
// A scheduler sends SIGTERM to the job and its watcher at once, and the job's end must be reported.
constexpr auto kStayAfterTerm = std::chrono::seconds(2);
constexpr uint64_t kLongestMilliseconds = 1'000'000'000'000;
constexpr size_t kLongestActivityName = 1000;

void tell_starter(std::string_view outcome, std::string_view detail) {
  const std::string message = fmt::format("{} {}", outcome, printable(detail));
  // This fails only if the process has gone.
  [[maybe_unused]] const ssize_t ignored = ::write(STDIN_FILENO, message.data(), message.size());
}

bool is_end(const siginfo_t& event) {
  return event.si_code == CLD_EXITED || event.si_code == CLD_KILLED || event.si_code == CLD_DUMPED;
}

// A child that has given up privileges must not read other processes with the watcher's.
bool has_watchers_rights(int pid) {
  return std::ranges::all_of(std::array{"Uid", "Gid", "CapEff"}, [&](const char* key) {
    return procfs::status(pid, pid, key) == procfs::status(::getpid(), ::getpid(), key);
  });
}

std::vector<int> tracees_from(int pid) {
  std::vector<int> pids = procfs::with_descendants({pid});
  std::erase_if(pids,
                [](int each) { return !is_own_tracee(each) || procfs::has_exited(each, each); });
  return pids;
}

class Watcher final : Tracer::Listener {
 public:
  Watcher(const WatchOptions& options, ErrorOutput& output, ReportFile* file)
      : options_(options), output_(output), reporter_(options.report, output, file) {}

  void run() {
    if (const std::string why = seize_threads(); !why.empty()) {
      tell_starter("refused", why);
      return;
    }
    tell_starter("ok", "");
    close_stream(STDIN_FILENO);
    if (options_.timeout) program_.begin(options_.pid, "the program", options_.timeout);
    while (!owners_.empty()) step();
    tracer_.finish();
    reporter_.finish();
  }

 private:
  // Returns why it could not. A thread that is not traced yet may start others meanwhile.
  std::string seize_threads() {
    if (std::string why = procfs::why_unusable(); !why.empty()) return why;
    const int pid = options_.pid;
    for (bool found_new = true; std::exchange(found_new, false);) {
      for (const int tid : procfs::thread_ids(pid)) {
        if (tracer_.seize(tid)) {
          found_new = true;
        } else if (!is_own_tracee(tid) && !procfs::has_exited(pid, tid)) {
          return can_trace_a_child() ? "this process may not be traced: " + why_not_permitted(pid)
                                     : why_children_cannot_be_traced();
        }
      }
    }
    return is_own_tracee(pid) ? "" : "the process's main thread has ended.";
  }

  void step() {
    int events = 0;
    while (events < kEventsBetweenRequests && handle_event()) ++events;
    if (!owners_.empty()) socket_.serve();
    if (owners_.empty()) return;
    run_due();
    const auto signal = take_any_signal(events == kEventsBetweenRequests ? Clock::now() : due());
    if (signal) on_own_signal(*signal);
  }

  // A parent learns of its child's end once the tracer has waited for that child. The report file
  // must be complete by then, so it looks at an end first.
  bool handle_event() {
    const siginfo_t event = wait_for_event(P_ALL, 0, kPeek).value_or(siginfo_t{});
    if (event.si_pid == 0) return false;
    if (is_end(event)) on_end(event);
    if (!owners_.empty()) return tracer_.handle_event();
    reporter_.finish();
    return false;
  }

  void on_end(const siginfo_t& end) override { on_release(end.si_pid); }

  void on_release(int pid) override {
    owners_.erase(pid);
    leaving_.erase(pid);
    activities_.end(pid);
  }

  bool on_signal(int tid, const siginfo_t& info) override {
    return !release_if_leaving(tid, info.si_signo);
  }

  void on_stop(int tid, int event) override {
    if (event == 0 || release_if_leaving(tid, 0)) return;
    // At its exit stop a process still has its pipes open, so their reader is still there.
    const auto name = event == PTRACE_EVENT_EXIT ? activities_.end(tid) : std::nullopt;
    if (!name) return;
    const int status = event_message(tid);
    const std::string how = WIFSIGNALED(status)
                                ? "died of " + signal_name(WTERMSIG(status))
                                : fmt::format("exited with status {}", WEXITSTATUS(status));
    output_.say(fmt::format("process {} {} during {}.", tid, how, *name));
  }

  bool on_crash(int pid, const Crash& /*crash*/) override {
    name_activity(pid, "crashed");
    return false;
  }

  void on_death(int pid) override { name_activity(pid, "died"); }

  void name_activity(int pid, std::string_view verb) {
    const auto name = activities_.name_for(pid);
    const bool is_own = activities_.end(pid).has_value();
    if (name)
      output_.say(
          fmt::format("{}process {} {} during {}.", is_own ? "" : "the child ", pid, verb, *name));
  }

  void on_own_signal(const siginfo_t& info) {
    const int signal = info.si_signo;
    if (signal != SIGIO) tracer_.on_own_signal(info);
    if (signal == SIGUSR1) tracer_.snapshot("the stacks, as SIGUSR1 asked.");
    if (signal == SIGTERM && !last_moment_) last_moment_ = Clock::now() + kStayAfterTerm;
    if (signal != SIGUSR2) return;
    output_.say(
        fmt::format("letting go of process {} and its children. It runs on.", options_.pid));
    owners_.clear();
  }

  Clock::time_point due() const {
    if (owners_.empty()) return Clock::now();
    Clock::time_point first = tracer_.next_due();
    for (const auto& each : {activities_.next_due(), program_.next_due(), last_moment_})
      first = std::min(first, each.value_or(first));
    return first;
  }

  void run_due() {
    const auto heading = [](const Activities::Overdue& late) {
      return fmt::format("{} has run for {} seconds. It runs on.", printable(late.name),
                         late.seconds);
    };
    tracer_.run_due();
    for (const auto& late : program_.take_overdue()) tracer_.snapshot(heading(late));
    for (const auto& late : activities_.take_overdue())
      reporter_.snapshot(tracees_from(late.pid), heading(late));
    if (last_moment_ && Clock::now() >= *last_moment_) owners_.clear();
  }

  std::optional<std::string> on_request(int pid, const std::vector<std::string>& words) {
    const std::string& verb = words[0];
    if (verb == "dump" && words.size() > 1) return dump(pid, words);
    if (verb == "join") {
      owners_.insert(pid);
    } else if (verb == "leave") {
      leave(pid);
    } else if (verb == "begin" && words.size() > 1) {
      std::optional<double> seconds;
      if (const auto limit = words.size() > 2 ? parse_unsigned(words[2]) : std::nullopt)
        seconds = static_cast<double>(std::min(*limit, kLongestMilliseconds)) / 1000;
      reporter_.start_afresh();
      activities_.begin(pid, shortened(words[1], kLongestActivityName), seconds);
    } else if (verb == "end") {
      activities_.end(pid);
    } else {
      return std::nullopt;
    }
    return "";
  }

  void leave(int pid) {
    activities_.end(pid);
    owners_.erase(pid);
    if (pid == options_.pid) owners_.clear();
    if (owners_.empty()) return;
    leaving_.insert(pid);
    for (const int tid : procfs::thread_ids(pid)) ::ptrace(PTRACE_INTERRUPT, tid, 0, 0);
  }

  // Each thread goes at its next stop. They cannot all be stopped first, since one that is in
  // vfork() waits for a child that waits for the watcher.
  bool release_if_leaving(int tid, int signal) {
    const int pid = leaving_.empty() ? 0 : procfs::process_of(tid);
    if (!leaving_.contains(pid)) return false;
    ::ptrace(PTRACE_DETACH, tid, 0, long{signal});
    if (std::ranges::none_of(procfs::thread_ids(pid), is_own_tracee)) leaving_.erase(pid);
    return true;
  }

  std::optional<std::string> dump(int asker, const std::vector<std::string>& words) const {
    const int pid = procfs::process_of(static_cast<int>(parse_unsigned(words[1]).value_or(0)));
    const bool children = std::ranges::count(words, "--children") > 0;
    if (!is_own_tracee(pid) || ((pid != asker || children) && !has_watchers_rights(asker)))
      return std::nullopt;
    return options_.dump(children ? tracees_from(pid) : std::vector{pid},
                         std::ranges::count(words, "--locals") > 0, children);
  }

  const WatchOptions& options_;
  ErrorOutput& output_;
  Reporter reporter_;
  Tracer tracer_{reporter_, *this};
  WatcherSocket socket_{[this](int pid, const auto& words) { return on_request(pid, words); }};
  std::set<int> owners_{options_.pid};  // the processes for whose sake it goes on
  std::set<int> leaving_;  // those that have asked to be let go, and still have a traced thread
  Activities activities_;
  Activities program_;  // for the timeout of the whole program
  std::optional<Clock::time_point> last_moment_;
};

void watch(const WatchOptions& options) {
  std::optional<ReportFile> file;
  if (!options.report.path.empty()) file.emplace(options.report.path, options.report.hang_seconds);
  // The job's folder may be one that is to be unmounted.
  [[maybe_unused]] const int ignored = ::chdir("/");
  ErrorOutput output;
  const log::Redirect log([&](const std::string& lines) { output.write(lines); });
  // Standard output is a copy of standard error, so that this closes any pipe between messages.
  output.close_if_shared_with_output();
  close_stream(STDOUT_FILENO);
  close_inherited_descriptors(true);
  tell_starter("pid", std::to_string(::getpid()));
  char permitted = 0;
  if (::read(STDIN_FILENO, &permitted, 1) != 1) return;
  // When a tracer thread ends, the kernel lets go of all that it holds, and loses no signal.
  std::async(std::launch::async, [&] {
    Watcher(options, output, file ? &*file : nullptr).run();
  }).get();
  output.finish();
}

}  // namespace

void start_watcher(const WatchOptions& options) {
  block_all_signals();
  keep_child_statuses();  // An ignored SIGCHLD would not tell of a tracee's stop.
  const int pid = ::fork();
  if (pid < 0) tell_starter("refused", "the watcher cannot start: " + errno_text(errno));
  if (pid != 0) return;
  ::setsid();
  try {
    const InterruptScope never([] { return false; });
    watch(options);
  } catch (const std::exception& error) {
    tell_starter("error", error.what());
  }
  ::_exit(0);
}

}  // namespace pyext::run
