#include "control/guard.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "control/guard_message.h"
#include "platform/linux/procfs.h"
#include "support/folders.h"

namespace pyext::control {
namespace {

// A guard that has ended has nothing left to do, so a failure is no news.
void send(const Descriptor& socket, const GuardMessage& message) {
  while (socket && ::send(socket.get(), &message, sizeof message, MSG_NOSIGNAL) < 0 &&
         errno == EINTR) {
  }
}

// Returns the link, or none if the guard did not start.
Descriptor spawn_guard(int pid) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return Descriptor();
  Descriptor ours(ends[0]);
  Descriptor theirs(ends[1]);
  const Descriptor opened(::open(procfs::thread_file(pid, pid, "mem").c_str(), O_RDWR | O_CLOEXEC));
  // Before glibc 2.29, a descriptor that is copied onto itself is still closed at the exec.
  const Descriptor memory(::fcntl(opened.get(), F_DUPFD_CLOEXEC, kGuardedMemory + 1));
  if (!memory) return Descriptor();
  std::string program = share_folder() + "/../../bin/pyext";
  std::string command = "guard";
  std::string target = std::to_string(pid);
  const std::array<char*, 4> argv{program.data(), command.data(), target.data(), nullptr};

  posix_spawnattr_t own_session;
  ::posix_spawnattr_init(&own_session);
  ::posix_spawnattr_setflags(&own_session, POSIX_SPAWN_SETSID);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, memory.get(), kGuardedMemory);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int failure = ::posix_spawn(&child, argv[0], &actions, &own_session, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&own_session);
  theirs = Descriptor();
  if (failure != 0) return Descriptor();
  while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  // The debugger may collect the exit status itself. A guard that failed has closed its end.
  pollfd link{ours.get(), 0, 0};
  return ::poll(&link, 1, 0) == 0 ? std::move(ours) : Descriptor();
}

}  // namespace

void Guard::start(Host& host) {
  const ProcessInfo process = host.stop().process().target().info();
  tried_ = true;
  if (!process.host || host.is_core()) return;  // Only a process on this machine has a host.
  socket_ = spawn_guard(process.pid);
  if (!socket_)
    warning_ =
        "`pyext guard` did not start, so killing the debugger could kill the program. Leave with "
        "`detach`.\n";
}

void Guard::cover_traps(const std::vector<Address>& traps, Host& host) {
  if (traps.empty()) return;
  if (!tried_) start(host);
  if (!socket_) return;
  std::vector<Address> all = host.debugger().loader_traps();
  all.insert(all.end(), traps.begin(), traps.end());
  for (const Address address : all) {
    if (traps_.contains(address)) continue;
    GuardMessage message{GuardMessage::Kind::kTrap, {}, address};
    const std::string code = host.debugger().read(address, message.code.size());
    if (code.size() != message.code.size()) continue;
    std::ranges::copy(code, message.code.begin());
    send(socket_, message);
    traps_.insert(address);
  }
}

void Guard::cover_agent(Address function) {
  if (socket_ && std::exchange(agent_, function) != function)
    send(socket_, {GuardMessage::Kind::kAgent, {}, function});
}

void Guard::cover_watchpoints(bool any, Host& host) {
  if (any && !tried_) start(host);
  send(socket_, {any ? GuardMessage::Kind::kWatchpoints : GuardMessage::Kind::kNoWatchpoints});
}

void Guard::release() {
  send(socket_, {});
  *this = {};
}

}  // namespace pyext::control
