#include "frontends/dap/editor_terminal.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <random>

#include "frontends/dap/framing.h"

namespace pyext::dap {
namespace {

// Calls bind() or connect() for a name in the abstract namespace, which leaves no file behind.
Descriptor socket_for(const std::string& name, int (*join)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  Descriptor socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (join(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    throw Error("the terminal and the debug adapter cannot connect: {}", errno_text(errno));
  return socket;
}

bool is_own_user(const Descriptor& link) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(link.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

// Empty at the end of the input.
std::string receive_packet(const Descriptor& link) {
  const ssize_t size = ::recv(link.get(), nullptr, 0, MSG_PEEK | MSG_TRUNC);
  std::string packet(static_cast<size_t>(std::max<ssize_t>(size, 0)), '\0');
  return ::recv(link.get(), packet.data(), packet.size(), 0) == size ? packet : "";
}

}  // namespace

EditorTerminal::EditorTerminal()
    : name_(fmt::format("pyext-{}-{:x}", ::getpid(), std::random_device()())),
      listener_(socket_for(name_, ::bind)) {
  ::listen(listener_.get(), 1);
}

std::vector<std::string> EditorTerminal::command() const {
  return {std::filesystem::read_symlink("/proc/self/exe"), "dap", "--terminal", name_};
}

// The packets are the terminal's path, each variable, a lone "=", and then signals.
std::optional<EditorTerminal::Lent> EditorTerminal::accept() {
  Descriptor link(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!is_own_user(link)) return std::nullopt;
  Lent lent{receive_packet(link), {}};
  if (lent.path.empty())
    throw Error(R"(the editor has given no terminal. Set "console" to "internalConsole".)");
  for (std::string entry; (entry = receive_packet(link)).size() > 1;) {
    const size_t equals = entry.find('=');
    lent.environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  link_ = std::move(link);
  listener_ = Descriptor();
  return lent;
}

int EditorTerminal::take_signal() {
  const std::string packet = receive_packet(link_);
  if (packet.empty()) link_ = Descriptor();
  return packet.empty() ? SIGHUP : packet[0];
}

void run_placeholder(const std::string& name) {
  sigset_t passed;
  ::sigemptyset(&passed);
  for (const int number : {SIGINT, SIGQUIT, SIGWINCH}) ::sigaddset(&passed, number);
  ::sigprocmask(SIG_BLOCK, &passed, nullptr);
  std::signal(SIGTSTP, SIG_IGN);  // The shell would take the terminal back from a job that runs on.
  std::signal(SIGHUP, SIG_DFL);
  std::signal(SIGTERM, SIG_DFL);
  const Descriptor signals(::signalfd(-1, &passed, SFD_CLOEXEC));
  const Descriptor link = socket_for(name, ::connect);
  if (!is_own_user(link)) throw Error("the debug adapter runs as another user.");
  const char* path = ::ttyname(STDIN_FILENO);
  if (!path) throw Error("the standard input is no terminal.");
  write_all(link.get(), path);
  for (const auto& [variable, value] : own_environment())
    write_all(link.get(), fmt::format("{}={}", variable, value));
  write_all(link.get(), "=");
  for (;;) {
    std::array<pollfd, 2> waiting{{{link.get(), POLLIN, 0}, {signals.get(), POLLIN, 0}}};
    if (::poll(waiting.data(), waiting.size(), -1) < 0) continue;
    if (waiting[0].revents != 0) return;
    signalfd_siginfo signal{};
    if (::read(signals.get(), &signal, sizeof signal) > 0)
      write_all(link.get(), std::string(1, static_cast<char>(signal.ssi_signo)));
  }
}

}  // namespace pyext::dap
