#include "frontends/dap/debugger_process.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "apps/setup/debuggers.h"
#include "apps/setup/launch.h"
#include "support/log.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace pyext::dap {
namespace {

DebuggerProgram debugger_for_editor() {
  if (const auto chosen = chosen_debugger()) return *chosen;
  const std::vector<DebuggerProgram> found = find_debuggers();
  if (found.empty()) {
    throw Error(
        "there is no gdb or lldb on PATH. Install gdb, or give a debugger's path in "
        "PYEXT_DEBUGGER.");
  }
  return found.front();
}

std::vector<std::string> server_command(DebuggerKind kind, int link) {
  if (kind == DebuggerKind::kLldb) {
    return debugger_command(
        kind,
        {"--batch", "-o", fmt::format("script pyext_lldb.serve_editor(lldb.debugger, {})", link)});
  }
  return debugger_command(kind, {"-batch", "-ex", fmt::format("pyext serve-editor {}", link)});
}

[[noreturn]] void become_debugger(const std::vector<std::string>& command, int link, int output) {
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  // An editor may ignore some. The job would inherit that, and a Python then ignores Ctrl-C.
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  ::fcntl(link, F_SETFD, 0);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  ::dup2(output, STDOUT_FILENO);
  ::dup2(output, STDERR_FILENO);
  try {
    replace_process(command);
  } catch (const Error& error) {
    write_all(STDERR_FILENO, error.what());
  }
  ::_exit(1);
}

}  // namespace

DebuggerProcess::DebuggerProcess() {
  const DebuggerProgram debugger = debugger_for_editor();
  name_ = debugger.name;
  std::array<int, 2> links{};
  std::array<int, 2> pipe{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, links.data()) != 0 ||
      ::pipe2(pipe.data(), O_CLOEXEC) != 0)
    throw Error("cannot start {}: {}", name_, errno_text(errno));
  link_ = Descriptor(links[0]);
  output_ = Descriptor(pipe[0]);
  const Descriptor its_link(links[1]);
  const Descriptor its_output(pipe[1]);
  ::fcntl(output_.get(), F_SETFL, O_NONBLOCK);
  const std::vector<std::string> command = server_command(debugger.kind, its_link.get());
  pid_ = ::fork();
  if (pid_ < 0) throw Error("cannot start {}: {}", name_, errno_text(errno));
  if (pid_ == 0) become_debugger(command, its_link.get(), its_output.get());
}

void DebuggerProcess::send(const Json& message) {
  unsent_ += framed(message);
  flush();
}

void DebuggerProcess::flush() {
  const ssize_t count = ::send(link(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count > 0) unsent_.erase(0, static_cast<size_t>(count));
}

void DebuggerProcess::end_input() {
  unsent_.clear();
  ::shutdown(link(), SHUT_WR);
}

void DebuggerProcess::receive() {
  if (!reader_.read_from(link())) link_ = Descriptor();
}

void DebuggerProcess::read_output() {
  constexpr size_t kKept = 1500;
  std::array<char, 4096> buffer{};
  ssize_t count = 0;
  while ((count = ::read(output(), buffer.data(), buffer.size())) > 0) {
    const std::string_view text(buffer.data(), static_cast<size_t>(count));
    for (const std::string_view line : split(trim(text), '\n')) log::debug("{}: {}", name_, line);
    last_output_ += text;
    last_output_.erase(0, last_output_.size() - std::min(last_output_.size(), kKept));
  }
  if (count == 0) output_ = Descriptor();
}

std::string DebuggerProcess::why_it_ended() {
  read_output();
  const std::string_view words = trim(last_output_);
  return fmt::format("{} has ended unexpectedly. `pyext doctor` checks it.{}{}", name_,
                     words.empty() ? "" : " Its last words were:\n", words);
}

}  // namespace pyext::dap
