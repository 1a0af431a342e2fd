#include "apps/run/witnesses.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "apps/run/helper_process.h"
#include "apps/run/signals.h"
#include "platform/linux/procfs.h"

namespace pyext::run {
namespace {

constexpr int kAnswerTimeoutMs = 2000;
// If pyext and the witness die within this time, one SIGKILL to their group has killed both.
constexpr auto kSameKill = std::chrono::seconds(2);

// The answer repeats the question's number, with the signal or else 0.
struct Message {
  uint32_t number = 0;
  int signal = 0;
};

bool send_message(int socket, const Message& message) {
  return ::send(socket, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

std::optional<Message> receive_message(int socket) {
  Message message;
  if (::recv(socket, &message, sizeof message, 0) <= 0) return std::nullopt;
  return message;
}

bool is_readable(int socket) {
  pollfd waiting{socket, POLLIN, 0};
  return ::poll(&waiting, 1, kAnswerTimeoutMs) > 0;
}

// Returns false when pyext has closed its end.
bool answer(int socket) {
  const auto question = receive_message(socket);
  if (!question) return false;
  send_message(socket, {question->number, take_signal(question->signal) ? question->signal : 0});
  return true;
}

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

// The work of signal-relay.
class Relay {
 public:
  explicit Relay(int job)
      : job_(job), pyext_group_(::getpgrp()), leads_(::getpid() == pyext_group_) {}

  void run(int socket, int witness_socket) {
    witness_ = start_helper("signal-witness", {witness_socket}, [&] {
      while (answer(witness_socket)) {
      }
    });
    ::close(witness_socket);
    // A parent in another group of the same session would change whether pyext's group is orphaned.
    ::setsid();
    if (witness_ < 0) return;
    serve(socket);
    if (witness_ > 0) {
      ::kill(witness_, SIGCONT);
      on_witness_change(0);
    }
    if (leads_ && killed_at_ && Clock::now() - *killed_at_ < kSameKill) ::kill(-job_, SIGKILL);
  }

 private:
  void serve(int socket) {
    sigset_t child_changed;
    sigemptyset(&child_changed);
    sigaddset(&child_changed, SIGCHLD);
    const Descriptor changes(::signalfd(-1, &child_changed, 0));
    for (;;) {
      std::array<pollfd, 2> sources{{{socket, POLLIN, 0}, {changes.get(), POLLIN, 0}}};
      ::poll(sources.data(), sources.size(), -1);
      if (take_signal(SIGCHLD) && witness_ > 0) on_witness_change(WNOHANG | WUNTRACED);
      if (sources[0].revents != 0 && !answer(socket)) return;
    }
  }

  void on_witness_change(int options) {
    int status = 0;
    if (::waitpid(witness_, &status, options) != witness_) return;
    if (WIFSTOPPED(status)) {
      stop_job();
      return;
    }
    witness_ = -1;
    if (WIFSIGNALED(status)) killed_at_ = Clock::now();
  }

  void stop_job() const {
    std::vector<int> stopped;
    if (leads_ && ::kill(-job_, SIGSTOP) == 0) stopped.push_back(-job_);
    // A traced thread hands the signal to its tracer, which is stopped too. So the other threads
    // of its process would run on.
    for (const int pid : procfs::with_descendants({job_})) {
      const int group = ::getpgid(pid);
      const std::vector<int> threads = procfs::thread_ids(pid);
      if (threads.size() < 2 || procfs::number(pid, pid, "TracerPid") == 0) continue;
      if (group != pyext_group_ && (!leads_ || group != job_)) continue;
      for (const int tid : threads) ::syscall(SYS_tgkill, pid, tid, SIGSTOP);
      stopped.push_back(pid);
    }
    // The group's SIGCONT may have overtaken those signals, or be on its way through the group.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (procfs::status(witness_, witness_, "State") == "T") return;
    for (const int pid : stopped) ::kill(pid, SIGCONT);
  }

  int job_;
  int pyext_group_;
  bool leads_;  // whether pyext leads its group, so that the job's group counts as the same one
  int witness_ = -1;
  std::optional<Clock::time_point> killed_at_;
};

}  // namespace

Witnesses::Witnesses(int job) {
  auto to_relay = socket_pair();
  auto to_witness = socket_pair();
  if (!to_relay.first || !to_witness.first) return;
  Relay relay(job);
  relay_pid_ = start_helper("signal-relay", {to_relay.second.get(), to_witness.second.get()},
                            [&] { relay.run(to_relay.second.get(), to_witness.second.get()); });
  relay_ = std::move(to_relay.first);
  witness_ = std::move(to_witness.first);
  to_relay.second = Descriptor();
  to_witness.second = Descriptor();
  // Once both answer, they are in their groups and hold none of the job's descriptors.
  take(SIGURG);
}

bool Witnesses::ask(const Descriptor& helper, int signal) {
  if (!send_message(helper.get(), {++questions_, signal})) return false;
  while (is_readable(helper.get())) {
    const auto reply = receive_message(helper.get());
    if (!reply) break;
    if (reply->number == questions_) return reply->signal == signal;
  }
  return false;
}

Recipients Witnesses::take(int signal) {
  const bool inside = ask(witness_, signal);
  const bool outside = ask(relay_, signal);
  if (outside) return Recipients::kEveryProcess;
  return inside ? Recipients::kProcessGroup : Recipients::kPyextAlone;
}

void Witnesses::signal_own_group(int signal) {
  ::kill(0, signal);
  ask(witness_, signal);
  take_signal(signal);
}

void Witnesses::dismiss() {
  if (relay_pid_ < 0) return;
  witness_ = Descriptor();
  ::shutdown(relay_.get(), SHUT_WR);
  // The relay's end closes as it exits.
  while (is_readable(relay_.get())) {
    if (receive_message(relay_.get())) continue;
    ::waitpid(relay_pid_, nullptr, 0);
    break;
  }
  relay_ = Descriptor();
  relay_pid_ = -1;
}

}  // namespace pyext::run
