#include "apps/run/watcher_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>

#include "platform/linux/procfs.h"
#include "platform/linux/tracee.h"
#include "support/error.h"
#include "support/text.h"

namespace pyext::run {
namespace {

constexpr size_t kLongestRequest = size_t{1} << 16;

// Containers can share a network namespace, and with it the abstract names, but not their ids.
std::string socket_name() {
  struct stat pid_namespace{};
  ::stat("/proc/self/ns/pid", &pid_namespace);
  return fmt::format("{}pyext-watcher-{}-{}", '\0', pid_namespace.st_ino, ::syscall(SYS_gettid));
}

void signal_when_ready(int fd) {
  ::fcntl(fd, F_SETOWN, ::getpid());
  ::fcntl(fd, F_SETFL, O_NONBLOCK | O_ASYNC);
}

}  // namespace

WatcherSocket::WatcherSocket(Handler handler)
    : handler_(std::move(handler)), listener_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = socket_name().copy(address.sun_path, sizeof address.sun_path);
  if (!listener_ ||
      ::bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address),
             static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length)) != 0 ||
      ::listen(listener_.get(), SOMAXCONN) != 0)
    throw Error("the watcher cannot open its socket: {}", errno_text(errno));
  signal_when_ready(listener_.get());
}

void WatcherSocket::serve() {
  accept_tracees();
  std::vector<Connection> open;
  for (Connection& connection : connections_) {
    if (advance(connection)) open.push_back(std::move(connection));
  }
  connections_ = std::move(open);
}

void WatcherSocket::accept_tracees() {
  // No more than this can have been waiting, and a later one sends another SIGIO.
  for (int count = 0; count <= SOMAXCONN; ++count) {
    Descriptor fd(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!fd) return;
    ucred peer{};
    socklen_t size = sizeof peer;
    if (::getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        !is_own_tracee(peer.pid))
      continue;
    signal_when_ready(fd.get());
    connections_.push_back({std::move(fd), peer.pid});
  }
}

bool WatcherSocket::advance(Connection& connection) {
  const int fd = connection.fd.get();
  while (!connection.unsent) {
    std::array<char, 4096> piece{};
    const ssize_t count = ::read(fd, piece.data(), piece.size());
    if (count < 0) return errno == EAGAIN;
    connection.request.append(piece.data(), static_cast<size_t>(count));
    if (connection.request.size() > kLongestRequest) return false;
    if (count == 0) connection.unsent = answer(connection);
  }
  for (std::string& text = *connection.unsent; !text.empty();) {
    const ssize_t count = ::send(fd, text.data(), text.size(), MSG_NOSIGNAL);
    if (count < 0) return errno == EAGAIN;
    text.erase(0, static_cast<size_t>(count));
  }
  return false;
}

std::string WatcherSocket::answer(const Connection& connection) {
  const auto words = split(connection.request, '\0');
  try {
    const auto text = handler_(connection.pid, {words.begin(), words.end()});
    return text ? "ok " + *text : "";
  } catch (const std::exception& error) {
    return "error " + printable(error.what());
  }
}

}  // namespace pyext::run
